//! The jobs that a seed gives, and the submitter, who writes down all that it is told.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use kiln_proto::JobId;
use kiln_proto::v1::*;
use tokio::time::sleep;

use super::cluster::{Cluster, WORKERS, worker_name};
use super::evidence::Effect;
use super::straggler;
use crate::rig::*;

/// What the farm has told the submitter.
#[derive(Clone, Default)]
pub(crate) struct Ledger {
    pub acknowledged: Vec<(String, JobRequest)>,
    /// The answers to cancels.
    pub cancels: Vec<Job>,
    /// Each job as its watch ended, with every log line that came.
    pub watches: Vec<(Job, Vec<LogLine>)>,
}

#[derive(Clone, Copy)]
enum Then {
    Leave,
    Watch,
    CancelAfter(Duration),
}

pub(crate) struct Batch(Vec<(JobRequest, Then)>);

/// The jobs that go with one fault.
pub(crate) struct Wave {
    /// Fills the workers, for the fault to find them busy.
    pub opening: Batch,
    /// Submitted while the fault lasts.
    pub trickle: Vec<Batch>,
}

impl Wave {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        let mut opening = Vec::new();
        for worker in 0..WORKERS {
            for (sleep, then) in [(300, Then::Leave), (1200, Then::Leave), (2500, Then::Watch)] {
                let mut job = job(rng, |spec, rng| slow(spec, rng, sleep));
                let needs = job.requirements.get_or_insert_default();
                needs.labels.insert("name".into(), worker_name(worker));
                job.priority = 1;
                opening.push((job, then));
            }
        }
        for _ in 0..2 {
            let mut job = job(rng, |_, _| {});
            job.queue = straggler::QUEUE.into();
            opening.push((job, Then::Leave));
        }
        opening.extend(mixture(rng, 820).0);
        Self {
            opening: Batch(opening),
            trickle: (0..10).map(|_| mixture(rng, 60)).collect(),
        }
    }
}

fn job(rng: &mut Rng, change: impl FnOnce(&mut NoopSpec, &mut Rng)) -> JobRequest {
    JobRequest {
        idempotency_key: format!("{:x}", rng.u128(..)),
        // No run of bad luck may use these up, so the spec alone says how the job must end.
        retry: Some(RetryPolicy {
            max_attempts: 100,
            backoff: millis(rng.u64(..2)),
        }),
        ..noop(|spec| change(spec, rng))
    }
}

fn mixture(rng: &mut Rng, count: usize) -> Batch {
    let draw = |_| {
        let cancel = Then::CancelAfter(Duration::from_millis(rng.u64(..1500)));
        match rng.u32(..1200) {
            0..8 => (job(rng, with_file), Then::Leave),
            8..11 => (job(rng, cacheable), Then::Leave),
            11..12 => (job(rng, retried), Then::Watch),
            12..16 => (job(rng, retried), Then::Leave),
            16..18 => (job(rng, |spec, _| always_fail(spec)), Then::Leave),
            18..19 => (job(rng, tree), Then::Watch),
            19..23 => (job(rng, tree), Then::Leave),
            23..25 => (job(rng, tree), cancel),
            25..26 => (job(rng, endless_tree), cancel),
            26..31 => (job(rng, |_, _| {}), cancel),
            _ => (job(rng, |_, _| {}), Then::Leave),
        }
    };
    Batch((0..count).map(draw).collect())
}

fn with_file(spec: &mut NoopSpec, rng: &mut Rng) {
    spec.output = format!("{:x}\n", rng.u64(..)).repeat(rng.usize(1..4000));
}

fn slow(spec: &mut NoopSpec, rng: &mut Rng, sleep: u64) {
    with_file(spec, rng);
    spec.log = (0..5).map(|line| format!("line {line}")).collect();
    (spec.sleep, spec.sleep_in_subprocess) = (millis(sleep), rng.bool());
}

fn cacheable(spec: &mut NoopSpec, rng: &mut Rng) {
    (spec.cacheable, spec.output) = (true, format!("shared {}", rng.u8(..10)));
}

fn retried(spec: &mut NoopSpec, rng: &mut Rng) {
    slow(spec, rng, 0);
    let class = rng.choice([FailureClass::Crash, FailureClass::Storage]);
    (spec.fail, spec.fail_attempts) = (class.unwrap().into(), rng.u32(1..3));
}

fn always_fail(spec: &mut NoopSpec) {
    spec.fail = FailureClass::Deterministic.into();
}

fn tree(spec: &mut NoopSpec, rng: &mut Rng) {
    spec.children.push(children(rng.u32(1..80), |_| {}));
    match rng.u8(..6) {
        0 => spec.children.push(children(1, always_fail)),
        1 => spec.children.push(children(1, |spec| retried(spec, rng))),
        2 => spec.children.push(children(1, |spec| with_file(spec, rng))),
        3 => spec.children.push(children(2, |spec| tree(spec, rng))),
        _ => {}
    }
}

fn endless_tree(spec: &mut NoopSpec, rng: &mut Rng) {
    tree(spec, rng);
    spec.children.push(children(1, never_end));
}

/// Submits a batch, and returns the watches and cancels that are to follow it.
pub(crate) async fn submit<'a>(
    cluster: &'a Cluster,
    ledger: &'a RefCell<Ledger>,
    batch: Batch,
) -> impl Future + use<'a> {
    let (requests, follow_ups): (Vec<_>, Vec<_>) = batch.0.into_iter().unzip();
    let submissions = cluster.client.submit_all(requests.clone()).await.unwrap();
    assert_eq!(submissions.len(), requests.len());
    let repeated = submissions.iter().any(|submission| submission.existing);
    let effect = Effect::SubmitsRepeatedAfterALostAnswer;
    cluster.evidence.add(effect, repeated.into());

    let ids: Vec<_> = submissions.into_iter().map(|ack| ack.job_id).collect();
    let acknowledged = ids.iter().cloned().zip(requests);
    ledger.borrow_mut().acknowledged.extend(acknowledged);
    let follow = |(id, then): (String, _)| follow(cluster, ledger, id.parse().unwrap(), then);
    join_all(ids.into_iter().zip(follow_ups).map(follow))
}

async fn follow(cluster: &Cluster, ledger: &RefCell<Ledger>, id: JobId, then: Then) {
    match then {
        Then::Leave => {}
        Then::Watch => {
            let mut lines = Vec::new();
            let watch = cluster.client.watch(id);
            let ended = watch.until_ended(|update| lines.extend(update.lines.clone()));
            let job = ended.await.unwrap();
            ledger.borrow_mut().watches.push((job, lines));
        }
        Then::CancelAfter(delay) => {
            sleep(delay).await;
            let job = cluster.client.cancel(id).await.unwrap();
            ledger.borrow_mut().cancels.push(job);
        }
    }
}
