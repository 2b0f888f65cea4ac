//! `kiln trace`: MLGO's `generate_default_trace`, with its flags.

use std::path::PathBuf;

use kiln_proto::kinds::corpus::{PERFORMANCE_FILE, RECORDS_FILE, REPORT_FILE, Summary};
use kiln_proto::v1::TraceSpec;

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::corpus::{Pattern, Source, summary};
use crate::draft::{Draft, JobFileContext};
use crate::limits::CorpusLimits;
use crate::programs::Programs;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use kiln_client::{Error, Result};

/// Inlining's one key.
const KEY: &str = "default";

impl Command for TraceSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "trace",
        "Record clang's inlining decisions on an LLVM corpus, as MLGO's training data",
    ));

    type Table = Source;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        match table.budget {
            Some(_) => Err(Error::file(
                file.path,
                "`trace.budget`: only `tune` has a budget",
            )),
            None => draft(table.beside(file.path), file.limits.corpus),
        }
    }

    fn present(summary: Summary) -> Presentation {
        summary::present(summary, |totals| {
            vec![("size", format!("{} bytes", totals.size))]
        })
    }

    fn batched_modules(&self) -> Option<u64> {
        Some(
            self.corpus
                .as_ref()
                .filter(|_| self.step.is_none())?
                .modules
                .into(),
        )
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    limits: CorpusLimits,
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
    programs: Programs,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        if self.key_filter.is_some_and(|filter| !filter.matches(KEY)) {
            return Err(Error::BadInput(format!(
                "key_filter does not match `{KEY}`, inlining's only key, so there would be no records; leave it out"
            )));
        }
        let beside = |records: &PathBuf| records.with_added_extension("report.json");
        let report = self.report_path.or(self.output_path.as_ref().map(beside));
        let places = [
            (RECORDS_FILE, self.output_path),
            (PERFORMANCE_FILE, self.output_performance_path),
            (REPORT_FILE, report),
        ];
        let places = places
            .into_iter()
            .filter_map(|(name, path)| Some((name, path?)));
        let run = Run::new(draft(self.source, self.limits)?, self.scheduling, None)?;
        run.placing(places.collect()).map(Some)
    }

    fn programs(&self) -> Programs {
        self.programs.clone()
    }
}

fn draft(source: Source, limits: CorpusLimits) -> Result<Draft> {
    source.into_draft(limits, |_, corpus, options| {
        let spec = TraceSpec {
            corpus: Some(corpus),
            options: Some(options),
            ..TraceSpec::default()
        };
        Ok(spec.into())
    })
}
