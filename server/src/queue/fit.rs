//! Whether a worker can run a job and, if none can, what is missing.
//!
//! `jobs_claim.sql` applies the same rules to the two JSON documents made here.

use bytesize::ByteSize;
use kiln_proto::ProjectName;
use kiln_proto::v1::{Capabilities, JobRequest, Requirements};
use serde_json::{Value, json};

use super::releases;
use crate::access::Scope;

/// What a job's current step asks of a worker, besides its request.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub kind: &'a str,
    /// The oldest release that understands its spec, unless all do.
    pub release: Option<&'a str>,
}

impl<'a> Step<'a> {
    pub(super) fn new(kind: &'a str, encoded_spec: &[u8]) -> Self {
        let release = releases::needed(encoded_spec);
        Self { kind, release }
    }

    /// From its kind, and what [`needs_json`] made.
    pub(super) fn stored(kind: &'a str, needs: Option<&'a Value>) -> Self {
        let release = needs.and_then(|needs| needs["releases"][0].as_str());
        Self { kind, release }
    }
}

/// A project's name, or `*`.
pub(crate) fn project_served(worker: &Capabilities) -> String {
    match worker.project.as_str() {
        "" => ProjectName::default().to_string(),
        named => named.to_owned(),
    }
}

/// Whether it runs the jobs of any project in `scope`.
pub(crate) fn serves(worker: &Capabilities, scope: &Scope) -> bool {
    worker.project == ProjectName::ALL
        || ProjectName::or_default(&worker.project).is_ok_and(|own| scope.has(&own))
}

pub(crate) fn needs_json(step: Step, request: &JobRequest) -> Option<Value> {
    let mut needs = match &request.requirements {
        Some(needs) if !needs.labels.is_empty() || !needs.tools.is_empty() => {
            Some(json!({ "labels": needs.labels, "tools": needs.tools }))
        }
        _ => None,
    };
    if let Some(release) = step.release {
        needs.get_or_insert_default()["releases"] = json!([release]);
    }
    needs
}

/// The labels and tools in what [`needs_json`] made.
pub(crate) fn needs_from_json(needs: Option<&Value>) -> Requirements {
    let part = |name| needs.map_or(Value::Null, |needs| needs[name].clone());
    Requirements {
        labels: serde_json::from_value(part("labels")).unwrap_or_default(),
        tools: serde_json::from_value(part("tools")).unwrap_or_default(),
        ..Requirements::default()
    }
}

pub(crate) fn offer_json(worker: &Capabilities) -> Value {
    json!({
        "labels": worker.labels,
        "tools": Vec::from_iter(worker.tools.keys()),
        "releases": Vec::from_iter(releases::offered(worker)),
    })
}

/// What the worker lacks to run the job, even when idle.
pub fn shortfalls(worker: &Capabilities, step: Step, request: &JobRequest) -> Vec<String> {
    let mut lacks = Vec::new();
    if !worker.queues.contains(&request.queue) {
        lacks.push(format!("queue {}", request.queue));
    }
    if !worker.engines.contains_key(step.kind) {
        lacks.push(format!("job kind {}", step.kind));
    }
    if let Some(release) = (step.release).filter(|it| !releases::understands(worker, it)) {
        lacks.push(format!("Kiln {release} or later"));
    }
    if worker.slots < request.slots() {
        lacks.push(format!(
            "{} slots (it has {})",
            request.slots(),
            worker.slots
        ));
    }
    let (wanted, present) = (
        ByteSize(request.memory_bytes()),
        ByteSize(worker.memory_bytes),
    );
    if present < wanted {
        lacks.push(format!("{wanted} of memory (it has {present})"));
    }
    if let Some(needs) = &request.requirements {
        let labels = needs
            .labels
            .iter()
            .filter(|(k, v)| worker.labels.get(*k) != Some(v));
        lacks.extend(labels.map(|(key, value)| format!("label {key}={value}")));
        let tools = needs
            .tools
            .iter()
            .filter(|tool| !worker.tools.contains_key(*tool));
        lacks.extend(tools.map(|tool| format!("tool {tool}")));
    }
    lacks
}

/// The workers of `fleet` that could run the job.
pub(crate) fn eligible<'a>(
    fleet: &'a [Capabilities],
    step: Step<'a>,
    request: &'a JobRequest,
) -> impl Iterator<Item = &'a Capabilities> {
    fleet
        .iter()
        .filter(move |worker| shortfalls(worker, step, request).is_empty())
}
