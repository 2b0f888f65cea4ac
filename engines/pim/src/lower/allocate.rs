//! Gives each of a core's buffers an address.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use crate::chip::padded;
use crate::layout::Place;
use crate::realise::Step;
use crate::tile::Tiling;

/// A tile from its arrival in the core to its last use there, or one step's scratch memory.
#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub place: Place,
    pub steps: RangeInclusive<usize>,
    pub bytes: usize,
    pub address: usize,
}

/// The buffers in order of their first steps, and the bytes that they span.
pub(crate) fn allocate(tiling: &Tiling, steps: &[Step], capacity: usize) -> (Vec<Buffer>, usize) {
    let mut buffers = lifetimes(tiling, steps);
    let mut extent = in_time_order(&mut buffers);
    if extent > capacity {
        let mut second = buffers.clone();
        let second_extent = largest_first(&mut second, steps.len());
        if second_extent < extent {
            (buffers, extent) = (second, second_extent);
        }
    }
    (buffers, extent)
}

fn lifetimes(tiling: &Tiling, steps: &[Step]) -> Vec<Buffer> {
    let mut buffers: Vec<Buffer> = Vec::new();
    let mut open = FxHashMap::default();
    for (index, &step) in steps.iter().enumerate() {
        // A tile that comes back after a spill need not return to the same address.
        if let Step::Load {
            tile, add: false, ..
        } = step
        {
            open.remove(&tile);
        }
        let new = |place, bytes| Buffer {
            place,
            steps: index..=index,
            bytes,
            address: 0,
        };
        for tile in step.tiles(tiling) {
            let buffer = *open.entry(tile).or_insert_with(|| {
                buffers.push(new(Place::Tile(tile), padded(tiling.tile(tile).bytes)));
                buffers.len() - 1
            });
            buffers[buffer].steps = *buffers[buffer].steps.start()..=index;
        }
        buffers.extend(
            Some(step.scratch_bytes(tiling))
                .filter(|&bytes| bytes > 0)
                .map(|bytes| new(Place::Scratch, bytes)),
        );
    }
    buffers
}

/// The start of the smallest gap of at least `bytes` among `taken`, which ascend by address.
fn best_gap(taken: impl Iterator<Item = (usize, usize)>, bytes: usize) -> usize {
    let (mut end, mut best) = (0, None);
    for (address, length) in taken {
        let gap = address.saturating_sub(end);
        if gap >= bytes && best.is_none_or(|(smallest, _)| gap < smallest) {
            best = Some((gap, end));
        }
        end = end.max(address + length);
    }
    best.map_or(end, |(_, address)| address)
}

fn in_time_order(buffers: &mut [Buffer]) -> usize {
    let mut live: BTreeMap<usize, (usize, usize)> = BTreeMap::new();
    for buffer in &mut *buffers {
        live.retain(|_, (_, last_step)| *last_step >= *buffer.steps.start());
        buffer.address = best_gap(
            live.iter().map(|(&address, &(bytes, _))| (address, bytes)),
            buffer.bytes,
        );
        live.insert(buffer.address, (buffer.bytes, *buffer.steps.end()));
    }
    extent(buffers)
}

/// Slower, but wastes less: small buffers fill the gaps that large ones leave.
fn largest_first(buffers: &mut [Buffer], steps: usize) -> usize {
    const BUCKET: usize = 16;
    let mut order: Vec<usize> = (0..buffers.len()).collect();
    order.sort_by_key(|&index| Reverse(buffers[index].bytes));
    let mut placed: Vec<Vec<usize>> = vec![Vec::new(); steps.div_ceil(BUCKET)];
    for index in order {
        let (first, last) = buffers[index].steps.clone().into_inner();
        let buckets = &mut placed[first / BUCKET..=last / BUCKET];
        let nearby = buckets.iter().flatten().map(|&other| &buffers[other]);
        let overlapping =
            nearby.filter(|other| *other.steps.start() <= last && first <= *other.steps.end());
        let mut taken: Vec<_> = overlapping
            .map(|other| (other.address, other.bytes))
            .collect();
        taken.sort_unstable();
        buffers[index].address = best_gap(taken.into_iter(), buffers[index].bytes);
        buckets.iter_mut().for_each(|bucket| bucket.push(index));
    }
    extent(buffers)
}

fn extent(buffers: &[Buffer]) -> usize {
    buffers
        .iter()
        .map(|buffer| buffer.address + buffer.bytes)
        .max()
        .unwrap_or(0)
}
