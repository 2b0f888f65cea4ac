//! `kiln trace`: MLGO's `generate_default_trace`, with its flags.

use std::ffi::OsString;
use std::path::PathBuf;

use kiln_proto::kinds::corpus::{KEYS_FILE, PERFORMANCE_FILE, RECORDS_FILE, REPORT_FILE, Summary};
use kiln_proto::v1::TraceSpec;

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::corpus::gin::Gin;
use crate::corpus::links::Links;
use crate::corpus::{self, Pattern, Source, summary};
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
        draft(table.in_file("trace", file.path)?, file.limits.corpus)
    }

    fn present(summary: Summary) -> Presentation {
        summary::present(summary, |totals| {
            let size = match totals.overruled {
                0 => format!("{} bytes", totals.size),
                _ => summary::change(totals.default_size, totals.size),
            };
            vec![("size", size)]
        })
    }

    fn batched_modules(&self) -> Option<u64> {
        corpus::batched_modules(self.corpus.as_ref(), self.step.as_ref())
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    limits: CorpusLimits,
    /// Follow this policy, from `kiln train` or from MLGO, or `built-in` [default: the heuristic]
    #[arg(long = "policy_path", alias = "policy-path", value_name = "POLICY")]
    policy_path: Option<OsString>,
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
    /// A file to write, with each record's key on a line
    #[arg(long = "keys_file", alias = "keys-file", value_name = "FILE")]
    keys_file: Option<PathBuf>,
    /// Write only the records whose key starts with a match; inlining's key is `default`
    #[arg(long = "key_filter", alias = "key-filter", value_name = "REGEX")]
    key_filter: Option<Pattern>,
    /// What to trace. For register allocation a stock clang does not tell its default
    #[arg(long = "compile_task", alias = "compile-task", value_name = "TASK", default_value = "inlining", value_parser = ["inlining"])]
    compile_task: String,
    #[command(flatten)]
    programs: Programs,
    #[command(flatten)]
    gin: Gin,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl JobArgs for Args {
    fn prepare(mut self: Box<Self>, _: Output) -> Result<Option<Run>> {
        if self.key_filter.is_some_and(|filter| !filter.matches(KEY)) {
            return Err(Error::BadInput(format!(
                "key_filter does not match `{KEY}`, inlining's only key, so there would be no records; leave it out"
            )));
        }
        self.gin.settings()?.add_to(&mut self.source);
        self.source.policy_path = self.policy_path.map(PathBuf::from);
        let beside = |records: &PathBuf| records.with_added_extension("report.json");
        let report = self.report_path.or(self.output_path.as_ref().map(beside));
        let places = [
            (RECORDS_FILE, self.output_path),
            (PERFORMANCE_FILE, self.output_performance_path),
            (KEYS_FILE, self.keys_file),
            (REPORT_FILE, report),
        ];
        let places = places
            .into_iter()
            .filter_map(|(name, path)| Some((name, path?)));
        let run = Run::new(draft(self.source, self.limits)?, self.scheduling, None)?;
        run.placing(places.collect()).map(Some)
    }

    fn programs(&self) -> Result<Programs> {
        Ok(self.gin.settings()?.programs(self.programs.clone()))
    }
}

fn draft(source: Source, limits: CorpusLimits) -> Result<Draft> {
    source.into_draft(limits, Links::None, |parts| {
        let spec = TraceSpec {
            corpus: parts.corpus,
            options: parts.options,
            policy: parts.policy,
            ..TraceSpec::default()
        };
        Ok(spec.into())
    })
}
