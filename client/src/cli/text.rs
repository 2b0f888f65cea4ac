//! Jobs, times and tables as text for people.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use kiln_proto::v1::{Attempt, Job, JobState, LogLevel, LogLine, Progress};
use prost_types::Timestamp;
use serde_json::Value;

use super::{corpus, gather, json, matrix, model, pipeline_summary, rollout, sweep, tool};

/// Aligned columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0).min(200));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn titled_table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    table([titles.map(str::to_owned)].into_iter().chain(rows))
}

fn system_time(time: Timestamp) -> SystemTime {
    SystemTime::try_from(time)
        .unwrap_or(SystemTime::UNIX_EPOCH)
        .max(SystemTime::UNIX_EPOCH)
}

/// RFC 3339, to the millisecond.
pub fn timestamp(time: Timestamp) -> String {
    humantime::format_rfc3339_millis(system_time(time)).to_string()
}

/// RFC 3339, to the second, or nothing.
pub fn moment(time: Option<Timestamp>) -> String {
    let format = |time| humantime::format_rfc3339_seconds(system_time(time)).to_string();
    time.map(format).unwrap_or_default()
}

fn span(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    let Some((start, end)) = start.zip(end) else {
        return String::new();
    };
    match system_time(end)
        .duration_since(system_time(start))
        .unwrap_or_default()
    {
        short if short.as_secs() < 60 => format!("{:.2}s", short.as_secs_f64()),
        long => humantime::format_duration(Duration::from_secs(long.as_secs())).to_string(),
    }
}

pub(super) fn pairs(pairs: &BTreeMap<String, String>) -> String {
    let pairs: Vec<_> = pairs
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    pairs.join(",")
}

pub(super) fn log_line(line: &LogLine) -> String {
    match line.level() {
        LogLevel::Warning => format!("warning: {}", line.text),
        _ => line.text.clone(),
    }
}

pub(super) fn progress(progress: &Progress) -> String {
    match progress.total {
        0 | 1 => progress.stage.clone(),
        total => format!("{} {}/{total}", progress.stage, progress.done),
    }
}

fn state(job: &Job) -> String {
    let note = if job.cached { " (cache hit)" } else { "" };
    format!("{}{note}", job.state())
}

pub(super) fn job_list(jobs: &[Job]) -> String {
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
            request.name,
        ]
    });
    titled_table(
        ["ID", "KIND", "STATE", "QUEUE", "CREATED", "TOOK", "NAME"],
        rows,
    )
}

/// Two columns, without the rows that have nothing to say.
fn facts<K: ToString>(rows: impl IntoIterator<Item = (K, String)>) -> String {
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    table(rows.map(|(key, value)| [format!("  {}", key.to_string()), value]))
}

fn summary(job: &Job) -> Vec<(String, String)> {
    let (summary, mut rows) = (json::summary(job), Vec::new());
    match job.kind.as_str() {
        "gather" => rows = gather::summary_rows(&summary),
        "gather_bench" => rows = gather::bench::summary_rows(&summary),
        "matrix" => rows = matrix::summary_rows(&summary),
        "model" => rows = model::summary_rows(&summary),
        "pipeline" => rows = pipeline_summary::rows(&summary),
        "rollout" => rows = rollout::summary_rows(&summary),
        "sweep" => rows = sweep::summary_rows(&summary),
        "tool" => rows = tool::summary_rows(&summary),
        "trace" | "tune" => rows = corpus::summary_rows(&job.kind, &summary),
        _ => flatten("", &summary, &mut rows),
    }
    rows
}

fn flatten(key: &str, value: &Value, rows: &mut Vec<(String, String)>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, value) in fields {
                flatten(format!("{key} {name}").trim_start(), value, rows);
            }
        }
        Value::String(text) => rows.push((key.to_owned(), text.clone())),
        other => rows.push((key.to_owned(), other.to_string())),
    }
}

/// The short summary at the end of a job command.
pub(super) fn delivery(job: &Job, paths: &[PathBuf]) -> String {
    let mut rows = summary(job);
    let shown = |path: &Path| path.display().to_string();
    match paths.iter().rfind(|path| path.ends_with("report.html")) {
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
    text + &corpus::verdict(job).unwrap_or_default()
}

pub(super) fn job_details(job: &Job) -> String {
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
        ("parent", job.parent_id.clone()),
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
        .map(|file| {
            let size = file.blob.as_ref().map_or(0, |blob| blob.size);
            (&file.name, ByteSize(size).to_string())
        });
    let sections = [
        (format!("{} job {}", job.kind, job.id), about),
        ("attempts".into(), table(job.attempts.iter().map(attempt))),
        ("result".into(), facts(summary(job))),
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
