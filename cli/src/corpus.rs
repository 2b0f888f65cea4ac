//! What `kiln trace` and `kiln tune` share: choosing a corpus's modules, and how to compile them.

pub(crate) mod index;
mod pack;
pub(crate) mod progress;
mod select;
pub(crate) mod summary;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_proto::time;
use kiln_proto::v1::{CompileOptions, Corpus, JobSpec, Manifest};
use serde::Deserialize;

use crate::draft::Draft;
use crate::limits::CorpusLimits;
use crate::values::Parsed;
use kiln_client::{Error, Inputs, Result};
pub(crate) use select::Pattern;

// MLGO's flags have underscores, and Kiln's have dashes, so both are taken. They are also a job
// file's `trace` or `tune` table.
#[derive(Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    /// A corpus: a folder with corpus_description.json or module_paths
    #[arg(long = "data_path", alias = "data-path", value_name = "DIR")]
    data_path: PathBuf,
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
    /// The same seed takes the same sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[serde(default)]
    seed: u64,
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
    /// Only `tune` has the flag.
    #[arg(skip)]
    pub(crate) budget: Option<u32>,
}

impl Source {
    /// For a job file, whose paths start at its folder.
    pub(crate) fn beside(mut self, job_file: &Path) -> Self {
        self.data_path = job_file.with_file_name("").join(self.data_path);
        self
    }

    /// Reads the corpus, for the job that `spec` makes of it.
    pub(crate) fn into_draft(
        self,
        limits: CorpusLimits,
        spec: impl FnOnce(&Manifest, Corpus, CompileOptions) -> Result<JobSpec>,
    ) -> Result<Draft> {
        let rate = self.sampling_rate.unwrap_or(1.0);
        if !(rate > 0.0 && rate <= 1.0) {
            let problem = format!("sampling_rate is {rate}; it must be above 0 and at most 1");
            return Err(Error::BadInput(problem));
        }
        let mut index = index::read(&self.data_path)?;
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
        let (manifest, corpus) = pack::pack(&modules, &mut inputs)?;
        let name = index.root.file_name().unwrap_or_default().to_string_lossy();
        let options = CompileOptions {
            command_override: index.command_override,
            delete_flags: self.delete_flags,
            additional_flags: self.additional_flags,
            timeout: (self.compilation_timeout).map(|limit| time::to_wire(limit.0.0)),
            max_parallel: self.num_workers.map_or(0, u32::from),
        };
        Ok(Draft::new(&name, spec(&manifest, corpus, options)?, inputs))
    }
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
