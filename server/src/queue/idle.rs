//! The workers that wait in a claim.
//!
//! Workers with the same offer and the same free room would all get the same answer, so they wait
//! in one line, and only the first is woken to look. Each that finds a job wakes two more. So the
//! database's load follows the work, and not the size of the fleet.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kiln_proto::{Digest, WorkerId};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::signals::{POLL, Signal};

/// All that decides what a claim finds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Appetite {
    pub offer: Digest,
    pub slots: u32,
    pub memory_bytes: u64,
    /// Set for a worker that keeps room for a large job, and so passes up what others would take.
    pub holder: Option<WorkerId>,
}

#[derive(Default)]
pub struct IdleWorkers(Mutex<HashMap<Appetite, Arc<Line>>>);

#[derive(Default)]
pub struct Line {
    /// A wake-up that finds nobody asleep is kept, for a worker that is looking just then.
    wake: Notify,
    asleep: AtomicU32,
}

struct Asleep<'a>(&'a AtomicU32);

impl IdleWorkers {
    /// Join before looking, and no wake-up can fall between the look and the sleep.
    pub fn join(&self, appetite: Appetite) -> Arc<Line> {
        self.lines().entry(appetite).or_default().clone()
    }

    /// Wakes the first of each line when there may be work, for ever.
    pub async fn rouse(&self, work: &Signal) {
        let mut work = work.subscribe();
        loop {
            // Running out of time is the poll that makes up for a lost signal.
            let _ = timeout(POLL, work.changed()).await;
            self.lines().retain(|_, line| {
                line.wake_next();
                Arc::strong_count(line) > 1
            });
        }
    }

    fn lines(&self) -> MutexGuard<'_, HashMap<Appetite, Arc<Line>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Line {
    pub fn asleep(&self) -> u32 {
        self.asleep.load(Relaxed)
    }

    pub async fn sleep(&self) {
        self.asleep.fetch_add(1, Relaxed);
        let _asleep = Asleep(&self.asleep);
        self.wake.notified().await;
    }

    pub fn wake_next(&self) {
        self.wake.notify_one();
    }

    /// To call after finding work, since there may be more.
    pub fn spread_the_word(&self) {
        (0..self.asleep().min(2)).for_each(|_| self.wake_next());
    }
}

impl Drop for Asleep<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
