//! Adds up the time spent in one kind of work, over all threads.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

#[derive(Debug, Default)]
pub struct Stopwatch {
    nanoseconds: AtomicU64,
}

/// Counts until it is dropped.
pub struct Lap<'a> {
    watch: &'a Stopwatch,
    started: Instant,
}

impl Stopwatch {
    pub fn start(&self) -> Lap<'_> {
        Lap {
            watch: self,
            started: Instant::now(),
        }
    }

    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let _lap = self.start();
        work()
    }

    pub fn seconds(&self) -> f64 {
        self.nanoseconds.load(Ordering::Relaxed) as f64 / 1e9
    }
}

impl Drop for Lap<'_> {
    fn drop(&mut self) {
        self.watch
            .nanoseconds
            .fetch_add(self.started.elapsed().as_nanos() as u64, Ordering::Relaxed);
    }
}

/// A stopwatch appears in the report as its seconds.
impl serde::Serialize for Stopwatch {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.seconds())
    }
}
