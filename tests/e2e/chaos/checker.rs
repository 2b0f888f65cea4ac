//! Compares the history with what the submitter was told. It shares only the API's generated
//! message types with Kiln, and works out from each spec what must have happened.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::{fs, iter};

use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{Job, JobResult, JobState, NoopSpec};
use prost::Message;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::history::JobRow;
use super::workload::Ledger;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rule {
    /// Every acknowledged job is there, and no other.
    Acknowledged,
    EndedOnce,
    /// A job ended as its spec, or a cancel, says.
    RightEnd,
    /// Attempts follow one another, and only the last one's result counts.
    NoStaleCommit,
    Blobs,
    /// One fan-out, with the right children, and then one continuation that saw them all.
    Continuation,
    /// Watches and cancels told the truth.
    Told,
    NothingLeft,
}

pub(crate) type BlobFiles = HashMap<String, PathBuf>;
pub(crate) type Violation = (Rule, String);

struct Checker<'a> {
    children: HashMap<&'a str, Vec<&'a JobRow>>,
    store: &'a BlobFiles,
    visited: HashSet<&'a str>,
    violations: Vec<Violation>,
}

pub(crate) fn check(ledger: &Ledger, history: &[JobRow], store: &BlobFiles) -> Vec<Violation> {
    let mut checker = Checker {
        children: HashMap::new(),
        store,
        visited: HashSet::new(),
        violations: Vec::new(),
    };
    for job in history {
        if let Some(parent) = &job.parent {
            checker.children.entry(parent).or_default().push(job);
        }
    }
    let by_id: HashMap<_, _> = history.iter().map(|job| (&job.id, job)).collect();
    let cancelled: HashSet<_> = ledger.cancels.iter().map(|job| &job.id).collect();
    for (id, request) in &ledger.acknowledged {
        let Some(Kind::Noop(spec)) = &request.spec.as_ref().unwrap().kind else {
            panic!("the checker knows only noop jobs");
        };
        match by_id.get(id) {
            Some(job) => checker.tree(job, spec, cancelled.contains(id)),
            None => (checker.violations).push((Rule::Acknowledged, format!("{id} is lost"))),
        }
    }
    for job in history {
        let asked_for = checker.visited.contains(job.id.as_str());
        checker.require(asked_for, Rule::Acknowledged, job, "nobody asked for it");
    }
    let watched = ledger.watches.iter().map(|(job, _)| job);
    for told in ledger.cancels.iter().chain(watched) {
        if let Some(job) = by_id.get(&told.id) {
            checker.require(agrees(told, job), Rule::Told, job, "it ended otherwise");
        }
    }
    for (told, lines) in &ledger.watches {
        let received = lines.iter().map(|line| {
            let at = line.position.unwrap();
            (at.attempt as i32, at.line as i32, line.text.clone())
        });
        if let Some(job) = by_id.get(&told.id) {
            let whole = received.eq(job.log.iter().cloned());
            checker.require(whole, Rule::Told, job, "its watch got another log");
        }
    }
    checker.violations
}

impl<'a> Checker<'a> {
    fn require(&mut self, holds: bool, rule: Rule, job: &JobRow, otherwise: &str) {
        if !holds {
            let report = format!("{otherwise}: {job:?}");
            self.violations.push((rule, report));
        }
    }

    fn tree(&mut self, job: &'a JobRow, spec: &NoopSpec, cancel_sent: bool) {
        let first_visit = self.visited.insert(&job.id);
        self.require(first_visit, Rule::Acknowledged, job, "two submits got it");
        let once = job.ends == 1 && job.ended_at.is_some();
        self.require(once, Rule::EndedOnce, job, "it did not end exactly once");
        let right = state(job) == expected_state(spec) || cancel_sent && state(job) == "cancelled";
        self.require(right, Rule::RightEnd, job, "its spec asks for another end");
        self.attempts(job);
        if state(job) == "succeeded" && spec.children.is_empty() {
            self.files(job, spec);
        }

        let children = self.children.remove(job.id.as_str()).unwrap_or_default();
        let specs: Vec<_> = child_specs(spec).collect();
        self.steps(job, &children, specs.len());
        for (child, spec) in children.into_iter().zip(specs) {
            self.tree(child, spec, cancel_sent);
        }
    }

    fn attempts(&mut self, job: &JobRow) {
        let mut require =
            |holds, otherwise| self.require(holds, Rule::NoStaleCommit, job, otherwise);
        let numbers = job.attempts.iter().map(|attempt| attempt.number);
        let in_order = numbers.eq(1..=job.attempts.len() as i32);
        require(in_order, "an attempt ended twice, or is missing");
        for pair in job.attempts.windows(2) {
            let gave_way = ["failed", "released", "fanned_out"].contains(&&*pair[0].outcome);
            require(gave_way, "an attempt followed one that ended the job");
            let apart = pair[0]
                .ended_at
                .is_some_and(|end| end <= pair[1].started_at);
            require(apart, "two attempts held it at once");
        }
        let last = job.attempts.last().map(|attempt| attempt.outcome.as_str());
        let fits = match state(job) {
            "succeeded" if job.cached => matches!(last, None | Some("cached")),
            "cancelled" => !matches!(last, Some("succeeded" | "cached" | "running")),
            state => last == Some(state),
        };
        require(fits, "its last attempt did not end it so");

        // A result names the attempt that computed it.
        let summary = summary(job);
        let author = summary["attempt"].as_u64().filter(|_| !job.cached);
        let by_last = author.is_none_or(|number| number == job.attempts.len() as u64);
        let current = by_last && summary["stale"] != true;
        require(current, "its result is a stale attempt's");
    }

    fn files(&mut self, job: &JobRow, spec: &NoopSpec) {
        let files = result(job).files;
        let count = usize::from(!spec.output.is_empty());
        self.require(files.len() == count, Rule::Blobs, job, "it has wrong files");
        for blob in files.into_iter().map(|file| file.blob.unwrap_or_default()) {
            let file = self.store.get(&blob.sha256);
            let content = file
                .and_then(|file| fs::read(file).ok())
                .unwrap_or_default();
            let sound = content == spec.output.as_bytes()
                && content.len() as u64 == blob.size
                && format!("{:x}", Sha256::digest(&content)) == blob.sha256;
            self.require(sound, Rule::Blobs, job, "its file is missing or damaged");
        }
    }

    fn steps(&mut self, job: &JobRow, children: &[&JobRow], wanted: usize) {
        let mut require =
            |holds, otherwise| self.require(holds, Rule::Continuation, job, otherwise);
        let mut steps = job
            .attempts
            .split(|attempt| attempt.outcome == "fanned_out");
        let Some(continuation) = steps.nth(1) else {
            require(children.is_empty(), "it has children without a fan-out");
            return require(
                wanted == 0 || state(job) == "cancelled",
                "it has no fan-out",
            );
        };
        require(steps.next().is_none(), "it fanned out twice");
        require(children.len() == wanted, "it has the wrong children");
        let last_end = children.iter().flat_map(|child| child.ended_at).max();
        let after = continuation
            .iter()
            .all(|run| Some(run.started_at) >= last_end);
        require(after, "its continuation started before a child ended");
        if state(job) != "cancelled" {
            let summary = summary(job);
            let saw_all = ["succeeded", "failed", "cancelled"].iter().all(|&end| {
                summary[end] == children.iter().filter(|child| state(child) == end).count()
            });
            require(saw_all, "its continuation saw other outcomes");
        }
    }
}

fn state(job: &JobRow) -> &str {
    job.final_state.as_deref().unwrap_or("unfinished")
}

pub(crate) fn result(job: &JobRow) -> JobResult {
    JobResult::decode(job.result.as_deref().unwrap_or_default()).unwrap()
}

fn summary(job: &JobRow) -> Value {
    serde_json::from_str(&result(job).summary_json).unwrap_or_default()
}

fn child_specs(spec: &NoopSpec) -> impl Iterator<Item = &NoopSpec> {
    let groups = spec.children.iter();
    groups.flat_map(|group| iter::repeat_n(group.spec.as_ref().unwrap(), group.count as usize))
}

/// How a job ends if nobody cancels it.
fn expected_state(spec: &NoopSpec) -> &'static str {
    let always_fails = spec.fail != 0 && spec.fail_attempts == 0;
    match always_fails || child_specs(spec).any(|child| expected_state(child) == "failed") {
        true => "failed",
        false => "succeeded",
    }
}

fn agrees(told: &Job, job: &JobRow) -> bool {
    let told_state = match told.state() {
        JobState::Succeeded => "succeeded",
        JobState::Failed => "failed",
        JobState::Cancelled => "cancelled",
        _ => return false,
    };
    told_state == state(job)
        && told.attempts.len() == job.attempts.len()
        && told.result.clone().unwrap_or_default() == result(job)
}
