//! Jobs as text for people.

use std::path::{Path, PathBuf};

use kiln_proto::v1::{Attempt, Job, JobState, LogLevel, LogLine, Progress};

use crate::summary;
use crate::text::{moment, pairs, span, table, table_without};

pub(crate) fn log_line(line: &LogLine) -> String {
    match line.level() {
        LogLevel::Warning => format!("warning: {}", line.text),
        _ => line.text.clone(),
    }
}

pub(crate) fn progress(progress: &Progress) -> String {
    match progress.total {
        0 | 1 => progress.stage.clone(),
        total => format!("{} {}/{total}", progress.stage, progress.done),
    }
}

fn state(job: &Job) -> String {
    let note = if job.cached { " (cache hit)" } else { "" };
    format!("{}{note}", job.state())
}

pub(crate) fn job_list(jobs: &[Job]) -> String {
    let rows = jobs.iter().map(|job| {
        let request = job.request.clone().unwrap_or_default();
        let (created, took) = (moment(job.created_at), span(job.created_at, job.ended_at));
        [
            job.id.clone(),
            job.kind.clone(),
            state(job),
            request.queue,
            created,
            took,
            job.project.clone(),
            job.submitted_by.clone(),
            request.name,
        ]
    });
    let titles = [
        "ID", "KIND", "STATE", "QUEUE", "CREATED", "TOOK", "PROJECT", "BY", "NAME",
    ];
    let has_projects = jobs.iter().any(|job| job.notable_project().is_some());
    let hidden = if has_projects {
        &[][..]
    } else {
        &["PROJECT", "BY"]
    };
    table_without(hidden, titles, rows)
}

/// Two columns, without the rows that have nothing to say.
fn facts<K: ToString>(rows: impl IntoIterator<Item = (K, String)>) -> String {
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    table(rows.map(|(key, value)| [format!("  {}", key.to_string()), value]))
}

/// The short summary at the end of a job command.
pub(crate) fn delivery(job: &Job, paths: &[PathBuf]) -> String {
    let summary = summary::present(job);
    let mut rows = summary.rows;
    let shown = |path: &Path| path.display().to_string();
    let reports = paths.iter().filter(|path| path.ends_with("report.html"));
    match reports.min_by_key(|path| path.components().count()) {
        Some(report) => rows.extend([
            (
                "wrote".to_owned(),
                format!(
                    "{} files in {}",
                    paths.len(),
                    shown(report.parent().unwrap_or(report))
                ),
            ),
            ("report".to_owned(), shown(report)),
        ]),
        None => rows.extend(paths.iter().map(|path| ("wrote".to_owned(), shown(path)))),
    }
    if paths.is_empty()
        && job
            .result
            .as_ref()
            .is_some_and(|result| !result.files.is_empty())
    {
        rows.push(("files".to_owned(), format!("kiln get {} --out DIR", job.id)));
    }
    let text = match job.state() {
        JobState::Succeeded => {
            let took = span(job.created_at, job.ended_at);
            format!("{} {} in {took}\n{}", job.kind, state(job), facts(rows))
        }
        _ => facts(rows),
    };
    text + &summary
        .last_line
        .map(|line| line + "\n")
        .unwrap_or_default()
}

pub(crate) fn job_details(job: &Job) -> String {
    let request = job.request.clone().unwrap_or_default();
    let children = job.children.map(|counts| {
        format!(
            "{} of {} ended, {} succeeded",
            counts.ended, counts.total, counts.succeeded
        )
    });
    let failure = job
        .failure
        .as_ref()
        .map(|f| format!("{}: {}", f.class(), f.message));
    let about = facts([
        ("name", request.name),
        ("state", state(job)),
        ("because", job.waiting_reason.clone()),
        (
            "progress",
            job.progress.as_ref().map(progress).unwrap_or_default(),
        ),
        ("children", children.unwrap_or_default()),
        ("failure", failure.unwrap_or_default()),
        ("project", job.notable_project().unwrap_or_default().into()),
        (
            "submitted by",
            job.notable_submitter().unwrap_or_default().into(),
        ),
        ("parent", job.parent_id.clone()),
        ("retry of", job.retry_of.clone()),
        ("retried as", job.retries.join(", ")),
        ("trace", job.trace_id.clone()),
        (
            "queue",
            format!("{}, priority {}", request.queue, request.priority),
        ),
        ("labels", pairs(&request.labels)),
        ("created", moment(job.created_at)),
        ("took", span(job.created_at, job.ended_at)),
    ]);
    let files = job
        .result
        .iter()
        .flat_map(|result| &result.files)
        .map(|file| (&file.name, file.note()));
    let sections = [
        (format!("{} job {}", job.kind, job.id), about),
        ("attempts".into(), table(job.attempts.iter().map(attempt))),
        ("result".into(), facts(summary::present(job).rows)),
        ("files".into(), facts(files)),
    ];
    let sections = sections.into_iter().filter(|(_, body)| !body.is_empty());
    sections
        .map(|(title, body)| format!("{title}\n{body}"))
        .collect()
}

fn attempt(attempt: &Attempt) -> [String; 5] {
    [
        format!("  {}", attempt.number),
        attempt.outcome().to_string(),
        attempt.worker_name.clone(),
        span(attempt.started_at, attempt.ended_at),
        attempt
            .failure
            .as_ref()
            .map(|failure| failure.message.clone())
            .unwrap_or_default(),
    ]
}
