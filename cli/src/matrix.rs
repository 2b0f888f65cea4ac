//! `kiln matrix`: prints a CI matrix as GitHub Actions wants it, explains it, or runs it.

pub(crate) mod check;
pub(crate) mod file;
pub(crate) mod plan;
mod rerun;
pub(crate) mod submit;
mod template;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use kiln_proto::JobId;
use kiln_proto::v1::JobRequest;
use serde_json::{Value, json};

use crate::config_file;
use crate::formats::Formats;
use crate::limits::LimitFlags;
use crate::measured::word;
use crate::scheduling::Scheduling;
use crate::terminal::{Output, print};
use crate::{text, values};
use file::MatrixFile;
use kiln_client::{Error, Result};
use plan::{Row, Trigger};
pub use submit::Submission;

#[derive(Debug, clap::Args)]
pub struct Args {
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

impl Args {
    /// Prints the matrix or, with `--submit`, returns what to run.
    pub fn execute(self, formats: &Formats, output: Output) -> Result<Option<Submission>> {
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
            return explain(&file, &rows, output).map(|()| None);
        }
        rows.retain(|row| row.included);
        if !self.submit {
            return announce(&file, &rows, output).map(|()| None);
        }
        if rows.is_empty() {
            return Err(refuse(
                "no row is left to run; give --explain in place of --submit to see why".into(),
            ));
        }
        let draft = submit::draft(&file, &self.file, &trigger, &rows, formats, &self.limits)?;
        Submission::new(draft, self.scheduling, self.out, self.rerun).map(Some)
    }
}

fn says_anything(scheduling: &Scheduling) -> bool {
    let request = |given: Scheduling| given.apply(JobRequest::default());
    scheduling.detach || request(scheduling.clone()) != request(Scheduling::default())
}

/// Keys are in the order of the axes, and spaced as Python spaces them.
fn github_json(file: &MatrixFile, rows: &[Row]) -> String {
    let object = |row: &Row| {
        let values = file
            .axes
            .iter()
            .zip(&row.values)
            .map(|(axis, value)| (axis.name.as_str(), json!(value)));
        let rest = [
            ("runner", json!(row.runner.value)),
            ("timeout", json!(row.timeout.value.minutes())),
        ];
        let fields = values
            .chain(rest)
            .map(|(key, value)| format!("{}: {value}", json!(key)));
        format!("{{{}}}", Vec::from_iter(fields).join(", "))
    };
    format!(
        "{{\"include\": [{}]}}",
        Vec::from_iter(rows.iter().map(object)).join(", ")
    )
}

fn announce(file: &MatrixFile, rows: &[Row], output: Output) -> Result<()> {
    let (name, matrix) = (&file.output, github_json(file, rows));
    if let Some(path) = std::env::var_os("GITHUB_OUTPUT").filter(|path| !path.is_empty()) {
        let opened = OpenOptions::new().append(true).create(true).open(&path);
        let written =
            opened.and_then(|mut file| file.write_all(format!("{name}={matrix}\n").as_bytes()));
        written.map_err(|error| {
            Error::file(
                Path::new(&path),
                format!("GITHUB_OUTPUT cannot be written: {error}"),
            )
        })?;
    } else if output == Output::Text {
        return print(format_args!("::set-output name={name}::{matrix}"));
    }
    print(matrix)
}

fn explain(file: &MatrixFile, rows: &[Row], output: Output) -> Result<()> {
    let as_json = |row: &Row| {
        let values = file
            .axes
            .iter()
            .zip(&row.values)
            .map(|(axis, value)| (&axis.name, json!(value)));
        json!({
            "values": Value::from_iter(values),
            "included": row.included,
            "why": row.why,
            "runner": row.runner.value,
            "runner_from": row.runner.source,
            "timeout": row.timeout.value.minutes(),
            "timeout_from": row.timeout.source,
        })
    };
    let as_row = |row: &Row| {
        let place = format!(
            "; on {} by {}, for {} by {}",
            row.runner.value, row.runner.source, row.timeout.value, row.timeout.source
        );
        match row.included {
            true => ["in".into(), row.name(), format!("{}{place}", row.why)],
            false => ["out".into(), row.name(), row.why.clone()],
        }
    };
    output.print(
        || rows.iter().map(as_json).collect(),
        || text::table(rows.iter().map(as_row)),
    )
}

pub(crate) fn summary_rows(summary: &Value) -> Vec<(String, String)> {
    let Some(rows) = summary["rows"].as_array() else {
        return Vec::new();
    };
    let words =
        |list: &Value| -> Vec<String> { serde_json::from_value(list.clone()).unwrap_or_default() };
    let axes = words(&summary["axes"]);
    let line = |row: &Value| {
        let values: Vec<_> = axes.iter().map(|axis| word(&row["values"], axis)).collect();
        let runners = [words(&row["outgrew"]), vec![word(row, "runner").to_owned()]].concat();
        let detail = word(row, "detail").lines().next().unwrap_or_default();
        [
            values.join(" / "),
            runners.join(" -> "),
            word(row, "verdict").replace('_', " "),
            detail.to_owned(),
        ]
    };
    let table = text::titled_table(["ROW", "RUNNER", "RESULT", "DETAIL"], rows.iter().map(line));
    let lines = table.lines().map(|line| (String::new(), line.to_owned()));
    lines
        .chain([(
            "passed".to_owned(),
            format!("{} of {} rows", summary["passed"], rows.len()),
        )])
        .collect()
}
