//! A snapshot of the live jobs and the fleet. The queue takes it; charts, metrics and autoscalers
//! read it.

use kiln_proto::v1::{Pool, QueueStatus};

pub(crate) struct FleetStats {
    /// By name.
    pub queues: Vec<QueueStatus>,
    /// Smallest first.
    pub pools: Vec<Pool>,
    pub workers: u32,
    /// Among those.
    pub drained_workers: u32,
    /// Without the idle ones of drained workers.
    pub slots: u64,
    pub busy_slots: u64,
    pub oldest_snapshot_seconds: f64,
}
