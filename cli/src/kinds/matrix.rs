//! `kiln matrix`: prints a CI matrix as GitHub Actions wants it, explains it, or runs it.

pub(crate) mod check;
pub(crate) mod error;
pub(crate) mod file;
pub(crate) mod plan;
mod print;
mod rerun;
pub(crate) mod submit;
mod template;

use std::path::PathBuf;

use kiln_client::{Error, Result};
use kiln_proto::JobId;
use kiln_proto::kinds::matrix::{Row, Summary, Verdict};
use kiln_proto::v1::{JobRequest, MatrixSpec};

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::draft::{Draft, JobFileContext};
use crate::limits::LimitFlags;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use crate::{config_file, text, values};
use error::MatrixError;
use file::MatrixFile;
use plan::Trigger;

/// A matrix has a file of its own.
#[derive(serde::Deserialize)]
pub(crate) enum NoTable {}

impl Command for MatrixSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "matrix",
        "Print a CI matrix for GitHub Actions, or run it",
    ));
    const IN_JOB_FILES: bool = false;

    type Table = NoTable;

    fn draft(table: NoTable, _: &JobFileContext) -> Result<Draft> {
        match table {}
    }

    fn present(summary: Summary) -> Presentation {
        let Summary::Table(matrix) = summary else {
            return Presentation::default();
        };
        let lines = matrix
            .rows
            .iter()
            .map(|row| summary_line(row, &matrix.axes));
        let table = text::titled_table(["ROW", "RUNNER", "RESULT", "DETAIL"], lines);
        let passed = (
            "passed",
            format!("{} of {} rows", matrix.passed, matrix.rows.len()),
        );
        Presentation::of(
            table
                .lines()
                .map(|line| ("", line.to_owned()))
                .chain([passed]),
        )
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    /// A matrix file in TOML, YAML or JSON
    file: PathBuf,
    /// One of the file's `os` [default: its first]
    #[arg(long, alias = "target_os", value_name = "OS")]
    target_os: Option<String>,
    /// One of the file's `events`
    #[arg(short, long)]
    event: Option<String>,
    /// Keep only the rows with this value; repeatable
    #[arg(long, value_name = "AXIS=VALUE", value_parser = values::pair)]
    only: Vec<(String, String)>,
    /// Say why each row is in or out, and where its runner and timeout come from
    #[arg(long, conflicts_with = "submit")]
    explain: bool,
    /// Share the rows among the outputs NAME_1 to NAME_N, since GitHub takes at most 256 in one
    #[arg(long, value_name = "N", conflicts_with_all = ["submit", "explain"], value_parser = clap::value_parser!(u16).range(1..))]
    split: Option<u16>,
    /// Run each row as a job
    #[arg(long)]
    submit: bool,
    /// Keep the rows that passed in this earlier matrix job and have not changed, and run the rest
    #[arg(long, value_name = "JOB", requires = "submit")]
    rerun: Option<JobId>,
    /// The folder for matrix.json, matrix.md, junit.xml and report.html
    #[arg(long, value_name = "DIR", requires = "submit")]
    out: Option<PathBuf>,
    /// Refuse a matrix whose axes make more rows than this
    #[arg(
        long,
        env = "KILN_MAX_ROWS",
        value_name = "N",
        default_value_t = 100_000
    )]
    max_rows: u64,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl JobArgs for Args {
    /// Prints the matrix or, with `--submit`, returns what to run.
    fn prepare(self: Box<Self>, output: Output) -> Result<Option<Run>> {
        let refuse = |problem| Error::file(&self.file, problem);
        if !self.submit && says_anything(&self.scheduling) {
            return Err(Error::BadInput(
                "the scheduling flags are for running a matrix; add --submit, or leave them out"
                    .into(),
            ));
        }
        let file: MatrixFile = config_file::read(&self.file, config_file::format_of(&self.file)?)?;
        check::file(&file, self.max_rows).map_err(refuse)?;
        let trigger = Trigger::new(
            &file,
            self.target_os.as_deref(),
            self.event.as_deref(),
            &self.only,
        );
        let trigger = trigger.map_err(refuse)?;
        let mut rows = plan::rows(&file, &trigger).map_err(refuse)?;
        if self.explain {
            return print::explain(&file, &rows, output).map(|()| None);
        }
        rows.retain(|row| row.included);
        if !self.submit {
            let outputs = print::Outputs::new(&file, &rows, self.split, output).map_err(refuse)?;
            return outputs.announce().map(|()| None);
        }
        if rows.is_empty() {
            return Err(refuse(MatrixError::NoRows));
        }
        let context = JobFileContext {
            path: &self.file,
            out: None,
            limits: &self.limits,
        };
        let draft = submit::draft(&file, &context, &trigger, &rows)?;
        submit::run(draft, self.scheduling, self.out, self.rerun).map(Some)
    }
}

fn says_anything(scheduling: &Scheduling) -> bool {
    let request = |given: Scheduling| given.apply(JobRequest::default());
    scheduling.detach || request(scheduling.clone()) != request(Scheduling::default())
}

fn summary_line(row: &Row, axes: &[String]) -> [String; 4] {
    let value = |axis| row.values.get(axis).map_or("", String::as_str);
    let runners = [&row.outgrew[..], std::slice::from_ref(&row.runner)].concat();
    let verdict = match row.verdict {
        Verdict::Passed => "passed",
        Verdict::Failed => "failed",
        Verdict::TimedOut => "timed out",
        Verdict::OutOfMemory => "out of memory",
        Verdict::Cancelled => "cancelled",
        Verdict::ExpectedFailure => "failed as expected",
        Verdict::UnexpectedPass => "passed unexpectedly",
    };
    [
        Vec::from_iter(axes.iter().map(value)).join(" / "),
        runners.join(" -> "),
        verdict.to_owned(),
        row.detail.lines().next().unwrap_or_default().to_owned(),
    ]
}
