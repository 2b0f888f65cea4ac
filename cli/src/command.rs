//! What a job kind is to the command line: a subcommand, a table in job files, and the wording of
//! its summary.

use std::fmt::Debug;
use std::path::PathBuf;

use clap::ArgMatches;
use kiln_client::Result;
use kiln_proto::Spec;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::draft::{Draft, JobFileContext};
use crate::programs::Programs;
use crate::run::Run;
use crate::terminal::Output;

pub(crate) trait Command: Spec {
    const SUBCOMMAND: Option<Subcommand>;
    /// Whether a job file can have a table of this kind.
    const IN_JOB_FILES: bool = true;

    /// The keys of that table, which has the kind's name.
    type Table: DeserializeOwned + 'static;

    /// Finds and hashes every file that the job needs.
    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft>;

    /// What the kind's name stands for with nothing after it, as YAML allows.
    fn empty_table() -> Option<Self::Table> {
        None
    }

    fn present(summary: Self::Summary) -> Presentation {
        Presentation::of(kiln_config_reader::flatten(&json!(summary)))
    }

    /// How many modules the job has, if it hands them to its children in batches. Its progress is
    /// then shown in modules.
    fn batched_modules(&self) -> Option<u64> {
        None
    }
}

/// A subcommand's flags.
pub(crate) trait JobArgs: Debug {
    /// Makes every check that needs no service. Nothing, if the flags ask for no job.
    fn prepare(self: Box<Self>, output: Output) -> Result<Option<Run>>;

    fn programs(&self) -> Result<Programs> {
        Ok(Programs::default())
    }

    /// Has the job read its table where it lies, if it can, for a worker that this command runs.
    /// Returns the dataset which that worker needs.
    fn read_in_place(&mut self) -> Option<(String, PathBuf)> {
        None
    }
}

pub(crate) struct Subcommand {
    /// Whether it is under `kiln bench`.
    pub is_bench: bool,
    pub name: &'static str,
    pub about: &'static str,
    pub add_flags: fn(clap::Command) -> clap::Command,
    pub parse: fn(&ArgMatches) -> Result<Box<dyn JobArgs>, clap::Error>,
}

impl Subcommand {
    /// `kiln NAME`.
    pub(crate) const fn new<A: JobArgs + clap::Args + 'static>(
        name: &'static str,
        about: &'static str,
    ) -> Self {
        Self {
            is_bench: false,
            name,
            about,
            add_flags: A::augment_args,
            parse: |matches| Ok(Box::new(A::from_arg_matches(matches)?)),
        }
    }

    /// `kiln bench NAME`.
    pub(crate) const fn bench<A: JobArgs + clap::Args + 'static>(
        name: &'static str,
        about: &'static str,
    ) -> Self {
        Self {
            is_bench: true,
            ..Self::new::<A>(name, about)
        }
    }
}

/// A summary, as a command shows it.
#[derive(Default)]
pub(crate) struct Presentation {
    /// Names and values. A row without a value is left out.
    pub rows: Vec<(String, String)>,
    pub last_line: Option<String>,
    /// A benchmark's main figure, which `--json` repeats at its top level under this key.
    pub headline: Option<(&'static str, f64)>,
}

impl Presentation {
    pub(crate) fn of(rows: impl IntoIterator<Item = (impl Into<String>, String)>) -> Self {
        let rows = rows.into_iter().map(|(name, value)| (name.into(), value));
        Self {
            rows: rows.collect(),
            ..Self::default()
        }
    }

    pub(crate) fn with_headline(self, key: &'static str, figure: Option<f64>) -> Self {
        let headline = figure.map(|figure| (key, figure));
        Self { headline, ..self }
    }
}
