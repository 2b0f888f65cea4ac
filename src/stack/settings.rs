//! A stack reads its settings once, when it starts. So it publishes them, and a command that joins
//! it with others is refused, where it would otherwise get an answer that it did not ask for.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use kiln_client::{Error, Result};
use kiln_proto::v1::JobRequest;
use kiln_proto::v1::job_spec::Kind;
use kiln_worker::tools::ENGINES;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Home};
use crate::options::{Globals, StackOptions, Values};
use crate::settings::{given, group, variable};

const DATASETS: &str = "datasets";
const TOOLS: &str = "tools";

#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    in_force: Values,
    /// What the variables and the settings file said, before the flags of `kiln up`.
    inherited: Values,
}

impl Settings {
    pub fn of(options: &StackOptions, globals: &Globals) -> Result<Self> {
        Ok(Self {
            in_force: options.values(),
            inherited: group::<StackOptions>(globals)?.values(),
        })
    }
}

/// A command's settings, beside those of the stack that it has joined.
pub struct Comparison {
    stack: Endpoint,
    options: StackOptions,
    own: Values,
    given: BTreeSet<String>,
}

impl Comparison {
    /// Nothing, if the command uses a farm.
    pub fn new(globals: &Globals) -> Result<Option<Self>> {
        if globals.server().is_some() {
            return Ok(None);
        }
        let stack = Home::open(globals)?.gate()?.running()?;
        let stack = stack.ok_or_else(|| {
            Error::Unreachable("the embedded stack has stopped; run the command again".into())
        })?;
        let options: StackOptions = group(globals)?;
        Ok(Some(Self {
            stack,
            own: options.values(),
            options,
            given: given(globals)?,
        }))
    }

    /// For a command that needs no worker of the stack's.
    pub fn check_coordinator(&self) -> Result<()> {
        self.check_given(self.options.coordinator.values().keys())
    }

    pub fn check_all(&self) -> Result<()> {
        self.check_given(self.own.keys())
    }

    pub fn check_job(&self, request: &JobRequest, detach: bool) -> Result<()> {
        if request.queue.starts_with(JobRequest::ONE_OFF_QUEUE) {
            return self.check_coordinator();
        }
        self.check_all()?;
        // What `kiln up` was given is meant for all commands. What another command was given is not.
        if !self.stack.on_demand {
            return Ok(());
        }
        for name in decisive_settings(request) {
            if self.stack.settings.in_force.get(name) != self.own.get(name) {
                return Err(self.refusal(name));
            }
            let variable = variable(name);
            if detach && matches!(name, DATASETS | TOOLS) && env::var_os(&variable).is_some() {
                return Err(Error::BadInput(format!(
                    "{variable} lasts only as long as this command, so it cannot go with --detach; \
                     run `kiln up` with it first, or put `{name}` in the settings file"
                )));
            }
        }
        Ok(())
    }

    /// Where the stack's worker finds the file that the job reads from a dataset.
    pub fn dataset_file(&self, request: &JobRequest) -> Option<PathBuf> {
        let file = request.spec.as_ref()?.dataset()?;
        let mut datasets = self.stack.settings.in_force.get(DATASETS)?.iter();
        let folder = datasets.find_map(|it| it.strip_prefix(&file.name)?.strip_prefix('='))?;
        Some(Path::new(folder).join(&file.path))
    }

    pub fn is_on_demand(&self) -> bool {
        self.stack.on_demand
    }

    fn check_given<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<()> {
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
        let name = match self.given.contains(name) {
            true => format!("{name} ({})", variable(name)),
            false => name.to_owned(),
        };
        let fix = match self.stack.on_demand {
            true => "wait until the other commands that use it have ended",
            false => "restart `kiln up` with this setting",
        };
        Error::BadInput(format!(
            "{name}: this command has {ours}, but the embedded stack is already running with \
             {theirs}; {fix}, or set another KILN_HOME"
        ))
    }
}

/// The settings that say which data a job reads, and which programs it runs and how.
fn decisive_settings(request: &JobRequest) -> Vec<&'static str> {
    let spec = request.spec.as_ref();
    let kind = spec.and_then(|spec| spec.kind.as_ref());
    let is_matrix = matches!(kind, Some(Kind::Matrix(_)));
    let compiles = is_matrix || matches!(kind, Some(Kind::Trace(_) | Kind::Tune(_)));
    let tools = spec.map(|spec| spec.tools()).unwrap_or_default();
    let mut names = Vec::new();
    if is_matrix || spec.is_some_and(|spec| spec.dataset().is_some()) {
        names.push(DATASETS);
    }
    if compiles || !tools.is_empty() {
        names.extend([TOOLS, "tool_reads", "allow_unconfined"]);
    }
    if compiles {
        names.push(StackOptions::CLANG_ON_PATH);
    }
    if is_matrix || ENGINES.iter().any(|engine| tools.contains(&engine.name)) {
        names.push(StackOptions::PYTHON_ON_PATH);
    }
    names
}
