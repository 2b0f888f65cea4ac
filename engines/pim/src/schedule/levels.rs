//! How long before the end of its stage each task must start: its bottom level.

use std::ops::Range;

use super::{Overlap, Scheduler};
use crate::chip::Cycles;

/// `replicas` has each part's number. A part works through its tasks in order, at the rate that
/// its replicas allow, which makes the early rows of every layer before it urgent.
pub(super) fn bottom_levels(
    scheduler: &Scheduler,
    span: Range<usize>,
    replicas: &[usize],
    overlap: &Overlap,
) -> Vec<Cycles> {
    let tiling = scheduler.tiling;
    let mut levels = vec![0; tiling.tasks.len()];
    let mut of_tile = vec![0; tiling.layout.tiles.len()];
    let mut of_part = vec![0; tiling.parts.len()];
    for (level, task) in levels[span.clone()]
        .iter_mut()
        .zip(&tiling.tasks[span])
        .rev()
    {
        let readers = task.writes.iter().map(|access| {
            let tile = tiling.tile(access.tile);
            of_tile[access.tile.index()]
                + scheduler
                    .transfer_costs
                    .by(overlap.route(tile))
                    .give
                    .of(tile.bytes)
        });
        *level = task.cycles + readers.max().unwrap_or(0);
        if let Some(part) = task.part().map(|part| part.index()) {
            *level = (*level).max(of_part[part] + task.cycles / replicas[part] as Cycles);
            of_part[part] = *level;
        }
        for access in &task.reads {
            of_tile[access.tile.index()] = (*level).max(of_tile[access.tile.index()]);
        }
    }
    levels
}
