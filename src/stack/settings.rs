//! A stack reads its settings once, when it starts. So it publishes them, and a command that joins
//! it with others is refused, where it would otherwise get an answer that it did not ask for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kiln_client::{Error, Result};
use kiln_proto::JobKind;
use kiln_proto::v1::{JobRequest, JobSpec, MatrixSpec};
use kiln_worker::tools::ENGINES;

use super::{Endpoint, Home, Settings};
use crate::options::{Globals, StackOptions, Values};
use crate::settings::{given, group, passing_source, variable};

const DATASETS: &str = "datasets";
const TOOLS: &str = "tools";
const ON_PATH: [&str; 2] = [StackOptions::CLANG_ON_PATH, StackOptions::PYTHON_ON_PATH];

impl Settings {
    pub(crate) fn of(options: &StackOptions, globals: &Globals) -> Result<Self> {
        Ok(Self {
            in_force: options.values(),
            inherited: group::<StackOptions>(globals)?.values(),
        })
    }
}

/// A command's settings, beside those of the stack that it has joined.
pub(crate) struct Comparison<'a> {
    globals: &'a Globals,
    stack: Endpoint,
    options: StackOptions,
    own: Values,
    given: BTreeSet<String>,
}

impl<'a> Comparison<'a> {
    /// Nothing, if the command uses a farm.
    pub(crate) fn new(globals: &'a Globals) -> Result<Option<Self>> {
        if globals.server().is_some() {
            return Ok(None);
        }
        let stack = Home::open(globals)?.gate()?.running()?;
        let stack = stack.ok_or_else(|| {
            Error::Unreachable("the embedded stack has stopped; run the command again".into())
        })?;
        let options: StackOptions = group(globals)?;
        Ok(Some(Self {
            globals,
            stack,
            own: options.values(),
            options,
            given: given(globals)?,
        }))
    }

    /// For a command that needs no worker of the stack's.
    pub(crate) fn check_coordinator(&self) -> Result<()> {
        self.check_given(self.options.coordinator.values().keys())
    }

    /// `leaving` names the flag or the command, if any, that leaves the job to run later.
    pub(crate) fn check_job(&self, request: &JobRequest, leaving: Option<&str>) -> Result<()> {
        if request.queue.starts_with(JobRequest::ONE_OFF_QUEUE) {
            return self.check_coordinator();
        }
        self.check_given(self.own.keys())?;
        let in_force = &self.stack.settings.in_force;
        let specs = specs_of(request).into_iter();
        let mut checked = BTreeSet::new();
        let names = specs.flat_map(|spec| self.decisive_settings(spec));
        for name in names.filter(|name| checked.insert(*name)) {
            let values = [in_force.get(name), self.own.get(name)];
            // What `kiln up` was given is meant for all commands. What it found by itself is not,
            // and nor is what another command was given.
            let both_found = ON_PATH.contains(&name)
                && (values.iter()).all(|found| found.is_some_and(|found| !found.is_empty()));
            if values[0] != values[1] && (self.stack.on_demand || both_found) {
                return Err(self.refusal(name));
            }
            if let Some(leaving) = leaving
                && self.stack.on_demand
                && matches!(name, DATASETS | TOOLS)
                && let Some(source) = passing_source(self.globals, name)?
            {
                return Err(Error::BadInput(format!(
                    "{source} lasts only as long as this command, so it cannot go with {leaving}; \
                     run `kiln up` with it first, or put `{name}` in ~/.config/kiln/config.toml"
                )));
            }
        }
        Ok(())
    }

    /// The settings that say which data a job reads, and which programs it runs and how.
    fn decisive_settings(&self, spec: &JobSpec) -> Vec<&'static str> {
        let compiles = spec.kind_info().is_ok_and(|kind| kind.uses_clang);
        let tools = spec.tools();
        let named = self
            .stack
            .settings
            .in_force
            .get(TOOLS)
            .into_iter()
            .flatten();
        let named = Vec::from_iter(named.filter_map(|tool| Some(tool.split_once('=')?.0)));
        let is_searched = |engine: &str| tools.contains(&engine) && !named.contains(&engine);
        let mut names = Vec::new();
        if spec.dataset().is_some() {
            names.push(DATASETS);
        }
        if compiles || !tools.is_empty() {
            names.extend([TOOLS, "tool_reads", "tool_gpus", "allow_unconfined"]);
        }
        if compiles {
            names.push(StackOptions::CLANG_ON_PATH);
        }
        if ENGINES.iter().any(|engine| is_searched(engine.name)) {
            names.push(StackOptions::PYTHON_ON_PATH);
        }
        names
    }

    /// Where the stack's worker finds the file that the job reads from a dataset.
    pub(crate) fn dataset_file(&self, request: &JobRequest) -> Option<PathBuf> {
        let file = request.spec.as_ref()?.dataset()?;
        let mut datasets = self.stack.settings.in_force.get(DATASETS)?.iter();
        let folder = datasets.find_map(|it| it.strip_prefix(&file.name)?.strip_prefix('='))?;
        Some(Path::new(folder).join(&file.path))
    }

    pub(crate) fn is_on_demand(&self) -> bool {
        self.stack.on_demand
    }

    fn check_given<'n>(&self, names: impl Iterator<Item = &'n String>) -> Result<()> {
        let Settings {
            in_force,
            inherited,
        } = &self.stack.settings;
        for name in names.filter(|name| self.given.contains(*name)) {
            let wanted = &self.own[name];
            let holds = (in_force.get(name)).is_some_and(|value| value.is_superset(wanted));
            // A flag of `kiln up` may outrank a setting, but not change what a job's names mean.
            let outranked =
                inherited.get(name) == Some(wanted) && !matches!(&**name, DATASETS | TOOLS);
            if !holds && !outranked {
                return Err(self.refusal(name));
            }
        }
        Ok(())
    }

    fn refusal(&self, name: &str) -> Error {
        let show = |values: &Values| match values.get(name).filter(|items| !items.is_empty()) {
            Some(items) => Vec::from_iter(items.iter().cloned()).join(","),
            None => "none".to_owned(),
        };
        let (theirs, ours) = (show(&self.stack.settings.in_force), show(&self.own));
        let fix = match self.stack.on_demand {
            true => "wait until the other commands that use it have ended",
            false if ON_PATH.contains(&name) => "restart `kiln up` with this PATH or with --tools",
            false => "restart `kiln up` with this setting",
        };
        let name = match self.given.contains(name) {
            true => format!("{name} ({})", variable(name)),
            false => name.to_owned(),
        };
        Error::BadInput(format!(
            "{name}: this command has {ours}, but the embedded stack is already running with \
             {theirs}; {fix}, or set another KILN_HOME"
        ))
    }
}

/// The job's own spec or, for a matrix, those of its rows.
fn specs_of(request: &JobRequest) -> Vec<&JobSpec> {
    match request.spec.as_ref().and_then(MatrixSpec::of) {
        Some(matrix) => matrix.open_specs().collect(),
        None => request.spec.iter().collect(),
    }
}
