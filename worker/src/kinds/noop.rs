//! The `noop` runner: it does whatever its spec asks for, none of it useful.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, hint, iter, thread};

use kiln_proto::kinds::noop::{OUTPUT_FILE, Summary};
use kiln_proto::time;
use kiln_proto::v1::*;
use rustix::process::{Signal, getpid, kill_process};

use crate::context::Context;
use crate::runner::{Done, Runner, Step};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

impl Runner for NoopSpec {
    const ENGINE_VERSION: &'static str = "";

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        if context.assignment.step > 0 {
            return Ok(count_children(&context.children));
        }
        for line in &self.log {
            context.log(LogLevel::Info, line.clone());
        }
        let _memory = hint::black_box(fill_memory(self.allocate_bytes));
        sleep(self, context)?;
        if !self.output.is_empty() {
            fs::write(context.outputs().join(OUTPUT_FILE), &self.output).map_err(|error| {
                Failure::new(
                    FailureClass::Storage,
                    format!("cannot write {OUTPUT_FILE}: {error}"),
                )
            })?;
        }
        let attempt = context
            .assignment
            .attempt
            .as_ref()
            .map_or(0, |attempt| attempt.number);
        if self.fail() != FailureClass::Unspecified
            && (self.fail_attempts == 0 || attempt <= self.fail_attempts)
        {
            return Err(fail(self.fail()));
        }
        if !self.children.is_empty() {
            return Ok(fan_out(self, context));
        }
        Ok(Step::success(Summary::Ran { attempt }))
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Grows in pieces, so that the worker sees it grow as it would a real job.
fn fill_memory(bytes: u64) -> Vec<Vec<u8>> {
    const PIECE: u64 = 1 << 20;
    (0..bytes.div_ceil(PIECE))
        .map(|_| vec![1; PIECE as usize])
        .collect()
}

fn sleep(spec: &NoopSpec, context: &Context) -> Result<(), Failure> {
    let (length, start) = (time::from_wire(spec.sleep), Instant::now());
    if spec.sleep_in_subprocess {
        let status = Command::new("sleep")
            .arg(length.as_secs_f64().to_string())
            .status();
        status.map_err(|error| {
            Failure::new(
                FailureClass::Deterministic,
                format!("cannot run sleep: {error}"),
            )
        })?;
    }
    while let Some(left) = length.checked_sub(start.elapsed()) {
        context.progress(
            "sleeping",
            (length - left).as_millis() as u64,
            length.as_millis() as u64,
        );
        thread::sleep(left.min(PROGRESS_EVERY));
    }
    Ok(())
}

fn fail(class: FailureClass) -> Failure {
    if class == FailureClass::Crash {
        // If the signal could not be sent, the failure below stands in for it.
        let _ = kill_process(getpid(), Signal::KILL);
    }
    Failure::new(
        class,
        format!("the spec asked for a failure of class {class}"),
    )
}

fn fan_out(spec: &NoopSpec, context: &Context) -> Step<Summary> {
    let parent = JobRequest {
        spec: None,
        ..context.assignment.request.clone().unwrap_or_default()
    };
    let children = spec.children.iter().flat_map(|group| {
        let child = JobRequest {
            spec: Some(group.spec.clone().unwrap_or_default().into()),
            estimated_cost: group.estimated_cost,
            ..parent.clone()
        };
        iter::repeat_n(child, group.count as usize)
    });
    Step::fan_out(children.collect(), NoopSpec::default())
}

fn count_children(children: &[Job]) -> Step<Summary> {
    let count = |state| {
        children
            .iter()
            .filter(|child| child.state() == state)
            .count()
    };
    let (total, succeeded) = (children.len(), count(JobState::Succeeded));
    let failure = (succeeded < total).then(|| {
        let problem = format!("{} of {total} children did not succeed", total - succeeded);
        Failure::new(FailureClass::Deterministic, problem)
    });
    let summary = Summary::Children {
        succeeded,
        failed: count(JobState::Failed),
        cancelled: count(JobState::Cancelled),
    };
    Step::Done(Done {
        summary: Some(summary),
        failure,
        ..Done::default()
    })
}
