//! Turns a matrix's rows into one job.

use std::path::PathBuf;

use kiln_proto::v1::{JobRequest, MatrixRow, MatrixRunner, MatrixSpec};
use kiln_proto::{JobId, JobKind, time};

use super::file::MatrixFile;
use super::plan::{Row, Trigger};
use super::{check, rerun, template};
use crate::draft::{Draft, JobFileContext};
use crate::job_file;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::note;
use kiln_client::{Client, Error, Inputs, Result};

pub(crate) fn draft(
    file: &MatrixFile,
    context: &JobFileContext,
    trigger: &Trigger,
    rows: &[Row],
) -> Result<Draft> {
    let path = context.path;
    let mut inputs = Inputs::default();
    inputs.protect(path);
    let mut job = |row: &Row| {
        let refuse = |problem| Error::file(path, problem);
        let content = template::job(file, trigger, row).map_err(refuse)?;
        let mut draft = job_file::from_value(content, context)?;
        draft.request.timeout = Some(time::to_wire(row.timeout.value.0));
        inputs.append(draft.inputs);
        let runners = check::runners_from(file, &row.runner.value).map_err(refuse)?;
        Ok(MatrixRow {
            values: row.texts(),
            expect_failure: row.expect_failure.value,
            job: Some(draft.request),
            runners: runners.into_iter().map(|name| runner(file, name)).collect(),
            ..MatrixRow::default()
        })
    };
    let rows = rows.iter().map(|row| {
        job(row).map_err(|error: Error| Error::BadInput(format!("the row {}: {error}", row.name())))
    });
    let spec = MatrixSpec {
        axes: file.axes.iter().map(|axis| axis.name.clone()).collect(),
        rows: rows.collect::<Result<_>>()?,
        ..MatrixSpec::default()
    };
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let words = [&*stem, &trigger.os, &trigger.event]
        .into_iter()
        .filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join(" ");
    Ok(Draft::new(&name, spec, inputs))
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

pub(crate) fn run(
    mut draft: Draft,
    scheduling: Scheduling,
    out: Option<PathBuf>,
    rerun: Option<JobId>,
) -> Result<Run> {
    // The rows do the work, so the flags that say where and for how long are theirs too.
    let rows = matrix_of(&mut draft.request)
        .into_iter()
        .flat_map(|spec| &mut spec.rows);
    for job in rows.flat_map(|row| &mut row.job) {
        let asked = scheduling.clone().apply(job.clone());
        (job.requirements, job.timeout, job.retry) =
            (asked.requirements, asked.timeout, asked.retry);
    }
    let run = Run::new(draft, scheduling, out)?;
    Ok(match rerun {
        Some(id) => run.amended_by(Box::new(move |request, client| {
            Box::pin(take_over_passes(request, id, client))
        })),
        None => run,
    })
}

async fn take_over_passes(request: &mut JobRequest, earlier: JobId, client: &Client) -> Result<()> {
    if let Some(spec) = matrix_of(request) {
        rerun::keep_passed(spec, earlier, client).await?;
        note(format_args!(
            "running {} of {} rows again, and any other whose worker's programs have changed",
            spec.open_rows().filter(|row| row.earlier.is_none()).count(),
            spec.rows.len()
        ));
    }
    Ok(())
}

fn matrix_of(request: &mut JobRequest) -> Option<&mut MatrixSpec> {
    MatrixSpec::of_mut(request.spec.as_mut()?)
}
