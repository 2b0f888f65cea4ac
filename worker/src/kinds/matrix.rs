//! The `matrix` runner. Each step notes how the last one's rows ended, and makes a job of each row
//! that is still open. The step that finds none writes the table. A row that has passed before first
//! gets a check, which asks one of its workers whether that pass was on the programs it has now.

use kiln_bench::matrix::{Row, Table, Verdict};
use kiln_proto::kinds::matrix::{self, Summary};
use kiln_proto::v1::{Failure, FailureClass, Job, JobRequest, JobState, LogLevel};
use kiln_proto::v1::{MatrixOutcome, MatrixRow, MatrixSpec, Measurement, Requirements};
use kiln_report::figures;

use crate::context::Context;
use crate::failures::disk;
use crate::runner::{Done, Runner, Step, build};

impl Runner for MatrixSpec {
    const ENGINE_VERSION: &'static str = kiln_bench::VERSION;
    const FETCHES_OWN_INPUTS: bool = true;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        if !self.check_kind.is_empty() {
            let build = build(&self.check_kind, context);
            return Ok(Step::success(Summary::Check { build }));
        }
        let mut spec = self.clone();
        let parent = context.assignment.request.clone().unwrap_or_default();
        if context.assignment.step > 0 {
            if spec.open_rows().count() != context.children.len() {
                let problem =
                    "the matrix's jobs do not match its rows; give every worker the same version";
                return Err(Failure::new(FailureClass::Deterministic, problem));
            }
            let open = spec.rows.iter_mut().filter(|row| row.outcome.is_none());
            open.zip(&context.children)
                .for_each(|(row, job)| settle(row, job, context));
        }
        let children = spec
            .open_rows()
            .map(|row| child(row, &spec.axes, &parent))
            .collect::<Result<Vec<_>, _>>()?;
        if children.is_empty() {
            return tabulate(spec, parent.name, context);
        }
        Ok(Step::fan_out(children, spec))
    }
}

fn child(row: &MatrixRow, axes: &[String], parent: &JobRequest) -> Result<JobRequest, Failure> {
    let (mut job, name) = (row.request(), row.values.join(" / "));
    if row.earlier.is_some() {
        job = check_of(job)?;
        job.name = format!("check of {name}");
    } else {
        job.name = name;
    }
    job.name.truncate(job.name.floor_char_boundary(255));
    job.no_cache |= parent.no_cache;
    job.labels
        .extend(axes.iter().cloned().zip(row.values.iter().cloned()));
    job.labels.extend(parent.labels.clone());
    Ok(job)
}

/// It goes to the workers that the job would, but needs none of its files, slots or memory.
fn check_of(job: JobRequest) -> Result<JobRequest, Failure> {
    let job = job.normalized()?;
    let spec = MatrixSpec {
        check_kind: job.required_spec()?.kind_name()?.to_owned(),
        ..MatrixSpec::default()
    };
    let needs = job.requirements.unwrap_or_default();
    Ok(JobRequest {
        requirements: Some(Requirements {
            labels: needs.labels,
            tools: needs.tools,
            ..Requirements::default()
        }),
        ..JobRequest::new(spec)
    })
}

/// The queue has already tried more memory on the row's own runner.
fn settle(row: &mut MatrixRow, job: &Job, context: &Context) {
    if let Some(earlier) = row.earlier.take() {
        let same = matches!(job.summary::<MatrixSpec>(), Some(Summary::Check { build: Some(build) }) if build == earlier.build);
        if same && earlier.outcome.is_some() {
            (row.job, row.outcome) = (None, earlier.outcome);
        }
        return;
    }
    let failure = job.failure.clone().unwrap_or_default();
    if failure.class() == FailureClass::OutOfMemory && row.move_to_larger_runner() {
        let (name, left) = (row.values.join(" / "), row.outgrew.join(" and "));
        let next = &row.runners[0].name;
        context.log(
            LogLevel::Warning,
            format!("{name} ran out of memory on {left}, and moves to {next}"),
        );
        return;
    }
    let detail = match (job.state(), failure.class()) {
        (JobState::Succeeded, _) => headline(job),
        (_, FailureClass::Timeout) => {
            let limit = humantime::format_duration(row.request().time_limit());
            format!("it ran past its timeout of {limit}")
        }
        _ => format!("{:.500}", kiln_report::plain(&failure.message)),
    };
    let seconds = |time: Option<prost_types::Timestamp>| {
        time.map_or(0.0, |time| {
            time.seconds as f64 + f64::from(time.nanos) / 1e9
        })
    };
    row.job = None;
    row.outcome = Some(MatrixOutcome {
        job_id: job.id.clone(),
        state: job.state,
        failure_class: failure.class,
        detail,
        metrics: MatrixOutcome::metrics_of(job),
        seconds: (seconds(job.ended_at) - seconds(job.created_at)).max(0.0),
    });
}

/// Its first figure that was measured more than once.
fn headline(job: &Job) -> String {
    let mut measurements = job.result.iter().flat_map(|result| &result.measurements);
    match measurements
        .clone()
        .find(|one| one.samples.len() > 1)
        .or(measurements.next())
    {
        Some(one) => {
            let simulated = if one.machine_class == Measurement::SIMULATED {
                " (simulated)"
            } else {
                ""
            };
            format!("{} {}{simulated}", figures::short(one.median()), one.unit)
        }
        None if job.cached => "cached".into(),
        None => String::new(),
    }
}

/// What the farm did to a row is not the failure that was expected of it.
fn verdict(outcome: &MatrixOutcome, expect_failure: bool) -> Verdict {
    match (outcome.state(), outcome.failure_class()) {
        (JobState::Succeeded, _) if expect_failure => Verdict::UnexpectedPass,
        (JobState::Succeeded, _) => Verdict::Passed,
        (JobState::Cancelled, _) => Verdict::Cancelled,
        (_, FailureClass::WorkerLost | FailureClass::Storage) => Verdict::Failed,
        _ if expect_failure => Verdict::ExpectedFailure,
        (_, FailureClass::Timeout) => Verdict::TimedOut,
        (_, FailureClass::OutOfMemory) => Verdict::OutOfMemory,
        _ => Verdict::Failed,
    }
}

fn table_row(row: MatrixRow, axes: &[String]) -> Row {
    let outcome = row.outcome.unwrap_or_default();
    let verdict = verdict(&outcome, row.expect_failure);
    let metrics = outcome.metrics.iter();
    let with_unit = metrics
        .clone()
        .filter(|(_, metric)| !metric.unit.is_empty());
    Row {
        metrics: metrics.map(|(name, it)| (name.clone(), it.value)).collect(),
        units: with_unit
            .map(|(name, it)| (name.clone(), it.unit.clone()))
            .collect(),
        values: axes.iter().cloned().zip(row.values).collect(),
        runner: row.runners.into_iter().next().unwrap_or_default().name,
        outgrew: row.outgrew,
        verdict,
        detail: outcome.detail,
        seconds: outcome.seconds,
        job: outcome.job_id,
    }
}

fn tabulate(
    MatrixSpec { axes, rows, .. }: MatrixSpec,
    name: String,
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let table = Table {
        title: if name.is_empty() {
            "matrix".into()
        } else {
            name
        },
        rows: rows.into_iter().map(|row| table_row(row, &axes)).collect(),
        axes,
    };
    table.write(&context.outputs()).map_err(disk)?;
    let (passed, failure) = (table.count(Verdict::Passed), failure(&table, context));
    let summary = matrix::Table {
        title: table.title,
        axes: table.axes,
        rows: table.rows.into_iter().map(summary_row).collect(),
        passed,
    };
    Ok(Step::Done(Done {
        summary: Some(Summary::Table(summary)),
        failure,
        ..Done::default()
    }))
}

fn failure(table: &Table, context: &Context) -> Option<Failure> {
    let (all, surprises) = (table.rows.len(), table.count(Verdict::UnexpectedPass));
    let wrong = table
        .rows
        .iter()
        .filter(|row| !row.verdict.is_as_expected());
    let mut problems = Vec::new();
    if let failed @ 1.. = wrong.count() - surprises {
        let attempt = context.assignment.attempt.clone().unwrap_or_default();
        problems.push(format!(
            "{failed} of {all} rows did not pass; run just those again with --rerun {}",
            attempt.job_id
        ));
    }
    if let Some(first) = (table.rows.iter()).find(|row| row.verdict == Verdict::UnexpectedPass) {
        problems.push(format!(
            "{surprises} of {all} rows passed though expected to fail, such as {}; take `expect_failure` off them",
            table.name(first)
        ));
    }
    (!problems.is_empty()).then(|| Failure::new(FailureClass::Deterministic, problems.join(". ")))
}

fn summary_row(row: Row) -> matrix::Row {
    matrix::Row {
        values: row.values,
        runner: row.runner,
        outgrew: row.outgrew,
        verdict: match row.verdict {
            Verdict::Passed => matrix::Verdict::Passed,
            Verdict::Failed => matrix::Verdict::Failed,
            Verdict::TimedOut => matrix::Verdict::TimedOut,
            Verdict::OutOfMemory => matrix::Verdict::OutOfMemory,
            Verdict::Cancelled => matrix::Verdict::Cancelled,
            Verdict::ExpectedFailure => matrix::Verdict::ExpectedFailure,
            Verdict::UnexpectedPass => matrix::Verdict::UnexpectedPass,
        },
        detail: row.detail,
        seconds: row.seconds,
        job: row.job,
        metrics: row.metrics,
        units: row.units,
    }
}
