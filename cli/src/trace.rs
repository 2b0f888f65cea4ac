//! `kiln trace`: MLGO's `generate_default_trace`, with its flags.

use std::path::{Path, PathBuf};

use kiln_proto::v1::TraceSpec;

use crate::corpus::{Pattern, Programs, Source};
use crate::run::{Draft, Run};
use crate::scheduling::Scheduling;
use kiln_client::{Error, Result};

/// Inlining's one key.
const KEY: &str = "default";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The TFRecord to write
    #[arg(long = "output_path", alias = "output-path", value_name = "FILE", required_unless_present_any = ["detach", "output_performance_path", "report_path"])]
    output_path: Option<PathBuf>,
    /// A CSV of sizes to write, with a row for each record
    #[arg(
        long = "output_performance_path",
        alias = "output-performance-path",
        value_name = "FILE"
    )]
    output_performance_path: Option<PathBuf>,
    /// The JSON report to write [default: the TFRecord's path with .report.json added]
    #[arg(long = "report_path", alias = "report-path", value_name = "FILE")]
    report_path: Option<PathBuf>,
    /// Write only the records whose key starts with a match; inlining's key is `default`
    #[arg(long = "key_filter", alias = "key-filter", value_name = "REGEX")]
    key_filter: Option<Pattern>,
    /// What to trace. For register allocation a stock clang does not tell its default
    #[arg(long = "compile_task", alias = "compile-task", value_name = "TASK", default_value = "inlining", value_parser = ["inlining"])]
    compile_task: String,
    #[command(flatten)]
    pub programs: Programs,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl Args {
    pub fn prepare(self) -> Result<Run> {
        if self.key_filter.is_some_and(|filter| !filter.matches(KEY)) {
            return Err(Error::BadInput(format!(
                "key_filter does not match `{KEY}`, inlining's only key, so there would be no records; leave it out"
            )));
        }
        let beside = |records: &PathBuf| records.with_added_extension("report.json");
        let report = self.report_path.or(self.output_path.as_ref().map(beside));
        let places = [
            ("trace.tfrecord", self.output_path),
            ("performance.csv", self.output_performance_path),
            ("report.json", report),
        ];
        let places = places
            .into_iter()
            .filter_map(|(name, path)| Some((name, path?)));
        Run::new(draft(self.source)?, self.scheduling, None)?.placing(places.collect())
    }
}

pub(crate) fn draft_of_table(table: Source, job_file: &Path) -> Result<Draft> {
    match table.budget {
        Some(_) => Err(Error::file(
            job_file,
            "`trace.budget`: only `tune` has a budget",
        )),
        None => draft(table.beside(job_file)),
    }
}

fn draft(source: Source) -> Result<Draft> {
    source.into_draft(|_, corpus, options| {
        let spec = TraceSpec {
            corpus: Some(corpus),
            options: Some(options),
            ..TraceSpec::default()
        };
        Ok(spec.into())
    })
}
