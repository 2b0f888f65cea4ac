//! What `kiln trace`, `kiln tune` and `kiln train` share: choosing a corpus's modules, and how to compile them.

pub(crate) mod gin;
pub(crate) mod index;
pub(crate) mod links;
mod pack;
pub(crate) mod progress;
mod select;
pub(crate) mod summary;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_mlgo::{Policy, flags, policy};
use kiln_proto::time;
use kiln_proto::v1::{Blob, CompileOptions, Corpus, CorpusStep, JobSpec, Manifest};
use serde::Deserialize;

use crate::draft::Draft;
use crate::limits::CorpusLimits;
use crate::values::Parsed;
use kiln_client::{Error, Inputs, Result};
use links::Links;
pub(crate) use select::Pattern;

// MLGO's flags have underscores, and Kiln's have dashes, so both are taken. They are also a job
// file's `trace`, `tune` or `train` table.
#[derive(Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    /// A corpus: a folder with corpus_description.json or module_paths, or one of .bc files
    #[arg(long = "data_path", alias = "data-path", value_name = "DIR")]
    data_path: PathBuf,
    /// Clang's flags for all modules, in place of their own
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    command: Option<String>,
    /// Take only the modules whose names start with a match
    #[arg(long = "module_filter", alias = "module-filter", value_name = "REGEX")]
    module_filter: Option<Parsed<Pattern>>,
    /// Take this share of the modules, evenly over their sizes [default: 1]
    #[arg(
        long = "sampling_rate",
        alias = "sampling-rate",
        value_name = "RATE",
        allow_negative_numbers = true
    )]
    sampling_rate: Option<f64>,
    /// The same seed takes the same sample, and trains the same policy
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[serde(default)]
    pub(crate) seed: u64,
    /// The limit for each run of clang, in seconds or with a unit [default: 60]
    #[arg(
        long = "compilation_timeout",
        alias = "compilation-timeout",
        value_name = "TIME"
    )]
    compilation_timeout: Option<Parsed<Seconds>>,
    /// Compile at most this many modules at once [default: as many as there are slots]
    #[arg(long = "num_workers", alias = "num-workers", value_name = "N")]
    num_workers: Option<NonZeroU32>,
    /// Leave out the flags that start so, with their values
    #[arg(
        long = "delete_flags",
        alias = "delete-flags",
        value_name = "FLAG,...",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    #[serde(default)]
    delete_flags: Vec<String>,
    /// Add these to every command
    #[arg(
        long = "additional_flags",
        alias = "additional-flags",
        value_name = "FLAG,...",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    #[serde(default)]
    additional_flags: Vec<String>,
    #[arg(skip)]
    max_modules: Option<usize>,
    #[arg(skip)]
    #[serde(skip)]
    replace_flags: BTreeMap<String, String>,
    // Each of these is a key of some kinds' tables. Their commands have them as flags of their own.
    #[arg(skip)]
    pub(crate) policy_path: Option<PathBuf>,
    #[arg(skip)]
    pub(crate) budget: Option<u32>,
    #[arg(skip)]
    pub(crate) link: Option<PathBuf>,
    #[arg(skip)]
    pub(crate) program: Option<String>,
    #[arg(skip)]
    pub(crate) rounds: Option<u32>,
    #[arg(skip)]
    pub(crate) trials: Option<u32>,
    #[arg(skip)]
    pub(crate) hold_out: Option<Vec<String>>,
}

/// The parts that the specs of all three kinds are made of.
pub(crate) struct Parts<'a> {
    pub manifest: &'a Manifest,
    pub corpus: Option<Corpus>,
    pub options: Option<CompileOptions>,
    pub policy: Option<Blob>,
}

impl Source {
    /// For a job file's table of this kind, whose paths start at the file's folder.
    pub(crate) fn in_file(mut self, kind: &str, job_file: &Path) -> Result<Self> {
        let keys: [(_, _, &[_]); 7] = [
            (
                "policy_path",
                self.policy_path.is_some(),
                &["trace", "tune"],
            ),
            ("budget", self.budget.is_some(), &["tune"]),
            ("link", self.link.is_some(), &["tune"]),
            ("program", self.program.is_some(), &["tune"]),
            ("rounds", self.rounds.is_some(), &["train"]),
            ("trials", self.trials.is_some(), &["train"]),
            ("hold_out", self.hold_out.is_some(), &["train"]),
        ];
        if let Some((key, _, kinds)) = keys
            .iter()
            .find(|(_, given, kinds)| *given && !kinds.contains(&kind))
        {
            let problem = format!(
                "`{kind}.{key}`: only `{}` has this key",
                kinds.join("` or `")
            );
            return Err(Error::file(job_file, problem));
        }
        let beside = |path: &Path| job_file.with_file_name("").join(path);
        let is_built_in = |path: &Path| path == Path::new(BUILT_IN) && !beside(path).exists();
        let paths = [
            self.policy_path.as_mut().filter(|path| !is_built_in(path)),
            self.link.as_mut(),
            Some(&mut self.data_path),
        ];
        for path in paths.into_iter().flatten() {
            *path = beside(path);
        }
        Ok(self)
    }

    /// Reads the corpus, for the job that `spec` makes of it.
    pub(crate) fn into_draft(
        self,
        limits: CorpusLimits,
        links: Links,
        spec: impl FnOnce(Parts) -> Result<JobSpec>,
    ) -> Result<Draft> {
        let rate = self.sampling_rate.unwrap_or(1.0);
        if !(rate > 0.0 && rate <= 1.0) {
            let problem = format!("sampling_rate is {rate}; it must be above 0 and at most 1");
            return Err(Error::BadInput(problem));
        }
        let command = self.command.as_deref().map(command).transpose()?;
        let mut index = index::read(&self.data_path, command)?;
        if let Some(Parsed(pattern)) = &self.module_filter {
            select::filter(&mut index.names, pattern)?;
        }
        let modules = select::sample(index.locate()?, rate, self.seed)?;
        let limit = self
            .max_modules
            .or(limits.max_modules)
            .unwrap_or(Corpus::USUAL_MAX_MODULES);
        if modules.len() > limit {
            return Err(Error::BadInput(format!(
                "{} modules are over the limit of {limit}; split them with --module_filter, or raise --max-modules",
                modules.len()
            )));
        }
        let mut inputs = Inputs::default();
        inputs.protect(&index.path);
        let policy = self.policy_path.filter(|path| !path.as_os_str().is_empty());
        let policy = policy
            .map(|path| add_policy(&path, &mut inputs))
            .transpose()?;
        let links = links.read(&index, &modules, &mut inputs)?;
        let (manifest, corpus) = pack::pack(&modules, links, &mut inputs)?;
        let name = index.root.file_name().unwrap_or_default().to_string_lossy();
        let options = CompileOptions {
            command_override: index.command_override,
            delete_flags: self.delete_flags,
            additional_flags: self.additional_flags,
            replace_flags: self.replace_flags.into_iter().collect(),
            timeout: (self.compilation_timeout).map(|limit| time::to_wire(limit.0.0)),
            max_parallel: self.num_workers.map_or(0, u32::from),
        };
        let parts = Parts {
            manifest: &manifest,
            corpus: Some(corpus),
            options: Some(options),
            policy,
        };
        Ok(Draft::new(&name, spec(parts)?, inputs))
    }
}

/// The value of `--command`. One that every module would be refused for is refused now.
pub fn command(line: &str) -> Result<Vec<String>> {
    let bad = |problem: &str| Error::BadInput(format!("--command: {problem}"));
    let arguments = shlex::split(line).ok_or_else(|| bad("a quote is not closed"))?;
    flags::check(&arguments, &flags::Edits::default())
        .map_err(|fault| bad(fault.message.split(';').next().unwrap_or("")))?;
    Ok(flags::tidy(&arguments))
}

fn add_policy(path: &Path, inputs: &mut Inputs) -> Result<Blob> {
    inputs.protect(path);
    let policy = read_policy(path)?;
    Ok(inputs.add_bytes(policy.bytes().to_vec()).into())
}

/// Names the policy that comes with Kiln, unless a file has that name.
const BUILT_IN: &str = "built-in";

pub fn read_policy(path: &Path) -> Result<Policy> {
    let policy = match path.to_str() {
        Some(BUILT_IN) if !path.exists() => Policy::parse(policy::BUILT_IN.to_vec()),
        _ => Policy::read(path),
    };
    policy.map_err(|problem| Error::file(path, problem))
}

/// How many modules a job hands to its children. Only the spec that was submitted has no step.
pub(crate) fn batched_modules(corpus: Option<&Corpus>, step: Option<&CorpusStep>) -> Option<u64> {
    Some(corpus.filter(|_| step.is_none())?.modules.into())
}

/// A duration, for which a bare number means seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seconds(Duration);

impl std::str::FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bare = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
        let duration = bare().or_else(|| humantime::parse_duration(text).ok());
        duration.map(Self).ok_or("write it like 60, 1.5s or 2m")
    }
}
