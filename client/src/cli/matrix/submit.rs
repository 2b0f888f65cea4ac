//! Turns a matrix's rows into one job.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{JobState, MatrixOutcome, MatrixRow, MatrixRunner, MatrixSpec};
use kiln_proto::{JobId, time};
use serde::Deserialize;

use super::file::MatrixFile;
use super::plan::{Occasion, Row};
use super::{check, template};
use crate::cli::formats::Formats;
use crate::cli::limits::Limits;
use crate::cli::run::{Draft, Run};
use crate::cli::scheduling::Scheduling;
use crate::cli::terminal::note;
use crate::cli::{job_file, json};
use crate::{Client, Error, Inputs, Result};

/// A matrix that has passed every check that needs no service.
pub struct Submission {
    run: Run,
    rerun: Option<JobId>,
}

/// As a matrix's summary has it.
#[derive(Deserialize)]
struct EarlierRow {
    values: BTreeMap<String, String>,
    runner: String,
    outgrew: Vec<String>,
    verdict: String,
    detail: String,
    seconds: f64,
    job: String,
}

pub(in crate::cli) fn draft(
    file: &MatrixFile,
    path: &Path,
    occasion: &Occasion,
    rows: &[Row],
    formats: &Formats,
    limits: &Limits,
) -> Result<Draft> {
    let mut inputs = Inputs::default();
    inputs.protect(path);
    let mut job = |row: &Row| {
        let refuse = |problem| Error::file(path, problem);
        let content = template::job(file, occasion, row).map_err(refuse)?;
        let mut draft = job_file::from_value(content, path, formats, limits)?;
        draft.request.timeout = Some(time::to_wire(row.timeout.value.0));
        inputs.append(draft.inputs);
        let ladder = check::ladder(file, &row.runner.value).map_err(refuse)?;
        Ok(MatrixRow {
            values: row.texts(),
            job: Some(draft.request),
            runners: ladder.into_iter().map(|name| runner(file, name)).collect(),
            ..MatrixRow::default()
        })
    };
    let rows = rows.iter().map(|row| {
        job(row).map_err(|error: Error| Error::BadInput(format!("the row {}: {error}", row.name())))
    });
    let spec = MatrixSpec {
        axes: file.axes.iter().map(|axis| axis.name.clone()).collect(),
        rows: rows.collect::<Result<_>>()?,
    };
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let words = [&*stem, &occasion.os, &occasion.event]
        .into_iter()
        .filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join(" ");
    Ok(Draft::new(&name, Kind::Matrix(spec.into()), inputs))
}

fn runner(file: &MatrixFile, name: &str) -> MatrixRunner {
    let labels = file
        .runners
        .get(name)
        .and_then(|runner| runner.labels.clone());
    MatrixRunner {
        name: name.to_owned(),
        labels: labels.unwrap_or_else(|| [("runner".to_owned(), name.to_owned())].into()),
    }
}

impl Submission {
    pub(super) fn new(
        draft: Draft,
        scheduling: Scheduling,
        out: Option<PathBuf>,
        rerun: Option<JobId>,
    ) -> Result<Self> {
        let run = Run::new(draft, scheduling, out)?;
        Ok(Self { run, rerun })
    }

    pub fn detach(&self) -> bool {
        self.run.detach
    }

    /// Takes over the rows that have passed before.
    pub async fn into_run(mut self, client: &Client) -> Result<Run> {
        let kind = self
            .run
            .request_mut()
            .spec
            .as_mut()
            .and_then(|spec| spec.kind.as_mut());
        if let (Some(id), Some(Kind::Matrix(spec))) = (self.rerun, kind) {
            let earlier = client.job(id).await?;
            let rows = Vec::<EarlierRow>::deserialize(&json::summary(&earlier)["rows"]).map_err(|_| {
                Error::BadInput(format!("job {id} has no table of rows; give --rerun a matrix that has run to its end"))
            })?;
            keep_passed(spec, rows);
            note(format_args!(
                "running {} of {} rows again",
                spec.open_rows().count(),
                spec.rows.len()
            ));
        }
        Ok(self.run)
    }
}

fn keep_passed(spec: &mut MatrixSpec, earlier: Vec<EarlierRow>) {
    let passed = earlier.into_iter().filter(|row| row.verdict == "passed");
    let mut passed: HashMap<_, _> = passed.map(|row| (row.values.clone(), row)).collect();
    for row in &mut spec.rows {
        let values: BTreeMap<_, _> = spec.axes.iter().cloned().zip(row.values.clone()).collect();
        // A row that belongs on another runner now, as on another OS, has not passed there.
        let same_runner =
            |old: &EarlierRow| *old.outgrew.first().unwrap_or(&old.runner) == row.runners[0].name;
        let Some(old) = passed.remove(&values).filter(same_runner) else {
            continue;
        };
        row.runners = vec![MatrixRunner {
            name: old.runner,
            ..MatrixRunner::default()
        }];
        (row.job, row.outgrew) = (None, old.outgrew);
        row.outcome = Some(MatrixOutcome {
            job_id: old.job,
            state: JobState::Succeeded.into(),
            detail: old.detail,
            seconds: old.seconds,
            ..MatrixOutcome::default()
        });
    }
}
