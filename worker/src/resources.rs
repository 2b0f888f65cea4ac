//! The worker's slots and memory, and the share of them that each job takes.

use kiln_proto::v1::Assignment;
use tokio::sync::watch;

#[derive(Clone, Copy, Default)]
pub(crate) struct Resources {
    pub slots: u32,
    pub memory_bytes: u64,
}

/// Resources that a job takes up until this is dropped.
pub(crate) struct Reservation {
    taken: Resources,
    free: watch::Sender<Resources>,
}

impl Resources {
    pub(crate) fn add(&mut self, more: Self) {
        self.slots += more.slots;
        self.memory_bytes += more.memory_bytes;
    }
}

impl Reservation {
    pub(crate) fn new(free: &watch::Sender<Resources>, assignment: &Assignment) -> Self {
        let request = assignment.request.as_ref();
        let mut taken = Resources::default();
        // Nobody waits for room to shrink.
        free.send_if_modified(|room| {
            taken.slots = match request {
                // It is only ever given to an idle worker.
                Some(job) if job.is_exclusive() => room.slots,
                _ => request.map_or(1, |job| job.slots()).min(room.slots),
            };
            taken.memory_bytes = request.map_or(0, |job| job.memory_bytes());
            taken.memory_bytes = taken.memory_bytes.min(room.memory_bytes);
            room.slots -= taken.slots;
            room.memory_bytes -= taken.memory_bytes;
            false
        });
        Self {
            taken,
            free: free.clone(),
        }
    }

    pub(crate) fn taken(&self) -> Resources {
        self.taken
    }

    /// One reservation in place of two, so that their room comes free in one step.
    pub(crate) fn merge(mut self, mut other: Self) -> Self {
        self.taken.add(std::mem::take(&mut other.taken));
        self
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.taken.slots > 0 || self.taken.memory_bytes > 0 {
            self.free.send_modify(|room| room.add(self.taken));
        }
    }
}
