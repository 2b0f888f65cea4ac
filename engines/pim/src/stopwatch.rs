//! Adds up the time spent in one kind of work, over all threads.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde::Serialize;

/// Work that runs on several threads is summed over them, so parts can exceed their whole.
#[derive(Default, Serialize)]
pub(crate) struct Timers {
    pub candidate_generation_seconds: Stopwatch,
    pub search_seconds: Stopwatch,
    pub search_refinement_seconds: Stopwatch,
    pub neighborhood_seconds: Stopwatch,
    pub constructive_packing_seconds: Stopwatch,
    pub candidate_realization_seconds: Stopwatch,
    pub cost_evaluation_seconds: Stopwatch,
    pub event_extraction_seconds: Stopwatch,
    pub event_expansion_seconds: Stopwatch,
    pub queue_seconds: Stopwatch,
    pub dependency_analysis_seconds: Stopwatch,
    pub winner_realization_seconds: Stopwatch,
    pub backend_lowering_seconds: Stopwatch,
    pub finalization_seconds: Stopwatch,
    pub simulation_seconds: Stopwatch,
    pub verification_seconds: Stopwatch,
    pub device_seconds: Stopwatch,
    pub evaluation_seconds: Stopwatch,
    pub total_seconds: Stopwatch,
}

#[derive(Debug, Default)]
pub(crate) struct Stopwatch {
    nanoseconds: AtomicU64,
}

/// Counts until it is dropped.
pub(crate) struct Lap<'a> {
    watch: &'a Stopwatch,
    started: Instant,
}

impl Stopwatch {
    pub(crate) fn start(&self) -> Lap<'_> {
        Lap {
            watch: self,
            started: Instant::now(),
        }
    }

    pub(crate) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let _lap = self.start();
        work()
    }

    pub(crate) fn add(&self, time: Duration) {
        self.nanoseconds
            .fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }

    fn seconds(&self) -> f64 {
        self.nanoseconds.load(Ordering::Relaxed) as f64 / 1e9
    }
}

impl Drop for Lap<'_> {
    fn drop(&mut self) {
        self.watch.add(self.started.elapsed());
    }
}

/// A stopwatch appears in the report as its seconds.
impl Serialize for Stopwatch {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.seconds())
    }
}
