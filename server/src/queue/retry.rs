//! The retry policy: whether a failed attempt gets another, when, and with how much memory.

use std::time::Duration;

use kiln_proto::time;
use kiln_proto::v1::{Failure, FailureClass, RetryPolicy};

/// Doubling stops here, unless the job asked for a longer first wait.
const MAX_DELAY: Duration = Duration::from_secs(10 * 60);

/// The circumstances of a failure.
pub(crate) struct FailureContext {
    pub policy: RetryPolicy,
    pub earlier_failures: u32,
    /// 0 if the job asked for none, and so could use all of `worker_memory`.
    pub memory_request: u64,
    pub worker_memory: u64,
    /// The memory of the largest worker, connected or of a pool, that could run the job.
    pub largest_memory: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retry {
    pub delay: Duration,
    pub failures: u32,
    pub memory_bytes: u64,
}

impl Retry {
    pub(crate) fn at_once(failures: u32, memory_bytes: u64) -> Self {
        Self {
            delay: Duration::ZERO,
            failures,
            memory_bytes,
        }
    }
}

/// The next attempt, or the job's final failure. `jitter` is random, from 0 to 1.
pub(crate) fn decide(
    failure: Failure,
    context: &FailureContext,
    jitter: f64,
) -> Result<Retry, Failure> {
    use FailureClass::*;
    let class = failure.class();
    let give_up = |why: &str| Err(Failure::new(class, format!("{} ({why})", failure.message)));
    let failures = context.earlier_failures + 1;
    let retry = match class {
        Unspecified | BadInput | Deterministic | Timeout => return Err(failure),
        Crash | WorkerLost | Storage => Retry {
            delay: backoff(context).mul_f64(0.5 + jitter / 2.0),
            failures,
            memory_bytes: context.memory_request,
        },
        OutOfMemory => match more_memory(context) {
            Some(memory_bytes) => Retry::at_once(failures, memory_bytes),
            None => return give_up("no worker or pool has more memory"),
        },
    };
    if failures >= context.policy.max_attempts {
        return give_up(&format!("attempt {failures} of {failures}"));
    }
    Ok(retry)
}

fn backoff(context: &FailureContext) -> Duration {
    let first = time::from_wire(context.policy.backoff);
    let doubled = first.saturating_mul(2_u32.saturating_pow(context.earlier_failures));
    doubled.min(MAX_DELAY.max(first))
}

fn more_memory(context: &FailureContext) -> Option<u64> {
    let had = match context.memory_request {
        0 => context.worker_memory,
        request => request,
    };
    (context.largest_memory > had).then(|| had.saturating_mul(2).min(context.largest_memory))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn context(earlier_failures: u32) -> FailureContext {
        FailureContext {
            policy: RetryPolicy {
                max_attempts: 100,
                backoff: Some(time::to_wire(Duration::from_secs(2))),
            },
            earlier_failures,
            memory_request: 100,
            worker_memory: 120,
            largest_memory: 150,
        }
    }

    fn after(class: FailureClass, context: &FailureContext, jitter: f64) -> Option<Retry> {
        decide(Failure::new(class, "it broke"), context, jitter).ok()
    }

    #[test]
    fn the_wait_doubles_up_to_a_cap_and_jitter_takes_at_most_half() {
        let wait = |n, jitter| {
            after(FailureClass::Storage, &context(n), jitter)
                .unwrap()
                .delay
        };
        assert_eq!(
            [0, 1, 2, 98].map(|n| wait(n, 1.0).as_secs()),
            [2, 4, 8, 600]
        );
        assert_eq!(wait(2, 0.0), Duration::from_secs(4));
    }

    #[test]
    fn the_last_attempt_is_final() {
        assert_eq!(after(FailureClass::Crash, &context(99), 0.0), None);
    }

    #[test]
    fn memory_doubles_but_not_past_the_largest_worker() {
        let next = |memory_request| {
            let context = FailureContext {
                memory_request,
                ..context(0)
            };
            after(FailureClass::OutOfMemory, &context, 0.0).map(|retry| retry.memory_bytes)
        };
        assert_eq!(
            [50, 100, 150, 0].map(next),
            [Some(100), Some(150), None, Some(150)]
        );
    }
}
