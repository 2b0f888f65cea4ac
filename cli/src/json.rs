//! What `--json` prints. Scripts rely on these names.

use std::path::PathBuf;

use kiln_proto::v1::{Attempt, Failure, File, Job, LogLine, Measurement, Worker};
use kiln_proto::{FileKind, time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::summary;
use crate::text::timestamp;

/// A measurement as it is printed, and as `kiln bench compare` reads it back.
#[derive(Serialize, Deserialize)]
pub(crate) struct MeasurementJson(#[serde(with = "MeasurementFields")] pub Measurement);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Measurement")]
struct MeasurementFields {
    benchmark: String,
    machine_class: String,
    metric: String,
    unit: String,
    higher_is_better: bool,
    samples: Vec<f64>,
    #[serde(default)]
    family: String,
    #[serde(default)]
    workload: String,
    #[serde(default)]
    content: String,
    #[serde(default)]
    exact: bool,
    #[serde(default)]
    threshold: Option<f64>,
    #[serde(default)]
    engine: String,
}

pub fn job(job: &Job) -> Value {
    let request = job.request.clone().unwrap_or_default();
    let needs = request.requirements.unwrap_or_default();
    let result = job.result.clone().unwrap_or_default();
    json!({
        "id": job.id,
        "parent_id": or_null(&job.parent_id),
        "retry_of": or_null(&job.retry_of),
        "retries": job.retries,
        "kind": job.kind,
        "project": or_null(&job.project),
        "submitted_by": or_null(&job.submitted_by),
        "name": request.name,
        "queue": request.queue,
        "priority": request.priority,
        "labels": request.labels,
        "idempotency_key": or_null(&request.idempotency_key),
        "requirements": {
            "exclusive": needs.exclusive(),
            "slots": needs.slots,
            "memory_bytes": needs.memory_bytes,
            "labels": needs.labels,
            "tools": needs.tools,
        },
        "timeout_seconds": time::from_wire(request.timeout).as_secs_f64(),
        "max_attempts": request.retry.unwrap_or_default().max_attempts,
        "state": job.state().to_string(),
        "waiting_reason": or_null(&job.waiting_reason),
        "created_at": job.created_at.map(timestamp),
        "ended_at": job.ended_at.map(timestamp),
        "progress": job.progress.as_ref().map(|progress| {
            json!({ "stage": progress.stage, "done": progress.done, "total": progress.total })
        }),
        "children": job.children.map(|counts| {
            json!({ "total": counts.total, "ended": counts.ended, "succeeded": counts.succeeded })
        }),
        "attempts": job.attempts.iter().map(attempt).collect::<Value>(),
        "cached": job.cached,
        "trace_id": or_null(&job.trace_id),
        "summary": summary::as_stored(job),
        "measurements": Vec::from_iter(result.measurements.into_iter().map(MeasurementJson)),
        "warnings": result.warnings,
        "files": result.files.iter().map(file).collect::<Value>(),
        "failure": job.failure.as_ref().map(failure),
    })
}

/// A job, and the paths that its files were written to.
pub(crate) fn delivery(ended: &Job, paths: &[PathBuf]) -> Value {
    let mut value = job(ended);
    value["downloaded"] = paths.iter().map(|path| path.to_string_lossy()).collect();
    // Every benchmark has its headline figure at the top, whether or not it runs as a job.
    if let Some((key, figure)) = summary::present(ended).headline {
        value[key] = figure.into();
    }
    value
}

pub fn log_line(line: &LogLine) -> Value {
    json!({
        "attempt": line.position.unwrap_or_default().attempt,
        "time": line.time.map(timestamp),
        "level": line.level().to_string(),
        "text": line.text,
    })
}

pub(crate) fn worker(worker: &Worker) -> Value {
    let offer = worker.capabilities.clone().unwrap_or_default();
    json!({
        "id": worker.id,
        "name": worker.name,
        "registered_at": worker.registered_at.map(timestamp),
        "version": or_null(&offer.version),
        "pool": or_null(&worker.pool),
        "project": offer.project,
        "draining": worker.draining,
        "queues": offer.queues,
        "slots": offer.slots,
        "busy_slots": worker.busy_slots,
        "memory_bytes": offer.memory_bytes,
        "labels": offer.labels,
        "engines": offer.engines,
        "tools": offer.tools,
    })
}

fn attempt(attempt: &Attempt) -> Value {
    json!({
        "number": attempt.number,
        "worker_id": attempt.worker_id,
        "worker_name": attempt.worker_name,
        "started_at": attempt.started_at.map(timestamp),
        "ended_at": attempt.ended_at.map(timestamp),
        "outcome": attempt.outcome().to_string(),
        "failure": attempt.failure.as_ref().map(failure),
    })
}

fn failure(failure: &Failure) -> Value {
    json!({ "class": failure.class().to_string(), "message": failure.message })
}

fn file(file: &File) -> Value {
    let blob = file.blob.clone().unwrap_or_default();
    match file.kind() {
        Ok(FileKind::Link(_)) => json!({ "name": file.name, "link_target": file.link_target }),
        Ok(FileKind::EmptyFolder) => json!({ "name": file.name, "empty_folder": true }),
        _ => {
            json!({ "name": file.name, "sha256": blob.sha256, "size": blob.size, "executable": file.executable })
        }
    }
}

pub(crate) fn or_null(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}
