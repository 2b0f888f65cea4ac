//! The progress of a trace, tune or train job in modules, which its children hold in batches.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kiln_proto::kinds::corpus::Batches;
use kiln_proto::match_kind;
use kiln_proto::v1::{Corpus, Job, JobState, ListJobsRequest, Progress};

use crate::command::Command;
use kiln_client::Client;

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// Looking at many children takes no more than one part in this many of the time.
const PAUSE_FACTOR: u32 = 30;

#[derive(Default)]
struct Tally {
    succeeded: u64,
    failed: u64,
}

/// How many modules the job has, if it is one that hands modules to children.
pub(crate) fn modules_of(job: &Job) -> Option<u64> {
    let kind = job.request.as_ref()?.spec.as_ref()?.kind.as_ref()?;
    match_kind!(kind, spec => spec.batched_modules())
}

/// Gives `show` the job's progress until it is dropped.
pub(crate) async fn follow(
    client: &Client,
    id: String,
    modules: u64,
    show: impl Fn(&Progress),
) -> ! {
    let filter = ListJobsRequest {
        parent_id: id,
        ..ListJobsRequest::default()
    };
    let (mut pause, mut known) = (LEAST_PAUSE, HashMap::new());
    loop {
        tokio::time::sleep(pause).await;
        let start = Instant::now();
        // The watch beside this reports an outage.
        let children = client.jobs(filter.clone(), usize::MAX).await;
        let mut children = children.unwrap_or_default();
        // A job may have several rounds of children, and the newest come first.
        let phase = children
            .first()
            .map(|child| label(child, Corpus::PHASE_LABEL).to_owned());
        if let Some(phase) = phase {
            children.retain(|child| label(child, Corpus::PHASE_LABEL) == phase);
            let Tally { succeeded, failed } = count(&children, modules, &mut known);
            let remark = match children.iter().rev().find_map(detail) {
                Some(detail) => format!(" ({detail})"),
                None => waiting_reason(client, &children).await,
            };
            show(&Progress {
                stage: format!("{phase}: {succeeded} succeeded, {failed} failed{remark},"),
                done: succeeded + failed,
                failed,
                total: modules,
            });
        }
        pause = LEAST_PAUSE.max(start.elapsed() * PAUSE_FACTOR);
    }
}

fn label<'a>(job: &'a Job, key: &str) -> &'a str {
    let value = job
        .request
        .as_ref()
        .and_then(|request| request.labels.get(key));
    value.map_or("", String::as_str)
}

/// Tuning one module can take minutes, so its trials are shown.
fn detail(child: &Job) -> Option<&str> {
    let running = child.progress.as_ref();
    running
        .filter(|_| child.state() == JobState::Running)?
        .detail()
}

/// Modules that no child has were in the cache. `known` carries a child over its pauses.
fn count(children: &[Job], modules: u64, known: &mut HashMap<String, Tally>) -> Tally {
    let (mut all, mut cached) = (Tally::default(), modules);
    for child in children {
        let own: u64 = label(child, Corpus::MODULES_LABEL).parse().unwrap_or(0);
        let tally = known.entry(child.id.clone()).or_default();
        if child.state().has_ended() {
            let succeeded = Batches::of(child).map_or(0, |batches| batches.succeeded);
            let failed = own.saturating_sub(succeeded);
            *tally = Tally { succeeded, failed };
        } else if let Some(now) = &child.progress {
            (tally.succeeded, tally.failed) = (now.done.saturating_sub(now.failed), now.failed);
        }
        all.succeeded += tally.succeeded;
        all.failed += tally.failed;
        cached = cached.saturating_sub(own);
    }
    all.succeeded += cached;
    all
}

/// Says why nothing runs, if no worker can run it, as when the last with the job's clang has left.
async fn waiting_reason(client: &Client, children: &[Job]) -> String {
    let find = |state| children.iter().find(|child| child.state() == state);
    let stuck = find(JobState::Queued).filter(|_| find(JobState::Running).is_none());
    let Some(Ok(id)) = stuck.map(|child| child.id.parse()) else {
        return String::new();
    };
    match client.job(id).await {
        Ok(child) if child.waiting_reason.starts_with("no worker") => {
            format!(" ({})", child.waiting_reason)
        }
        _ => String::new(),
    }
}
