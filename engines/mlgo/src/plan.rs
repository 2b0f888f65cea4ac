//! Sharing out a corpus: modules into batches, and batches into lanes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use crate::Figures;

/// Starting clang, whatever it compiles.
const START: Duration = Duration::from_millis(20);
/// Less work than this is not worth handing out.
const SMALLEST_BATCH: Duration = Duration::from_millis(300);
/// A batch takes at most this share of the work that is left, so that all workers end together.
const SHARES: u32 = 12;
/// There are at most about twice as many.
const MOST_BATCHES: u32 = 2000;

/// A rough time for one compile, from the size of the bitcode.
pub fn cost_of_bitcode(bytes: u64) -> Duration {
    START + Duration::from_nanos(bytes.saturating_mul(3500))
}

/// A better one, once the module has been compiled.
pub fn cost_of_code(figures: &Figures) -> Duration {
    START + Duration::from_micros(figures.default_size.min(1 << 30) * 20)
}

pub struct Item<T> {
    pub work: T,
    pub cost: Duration,
    /// Items from one file stay together, so that a batch needs few files.
    pub file: usize,
}

pub struct Batch<T> {
    /// The costliest first.
    pub items: Vec<Item<T>>,
}

impl<T> Batch<T> {
    pub fn cost(&self) -> Duration {
        self.items.iter().map(|item| item.cost).sum()
    }

    pub fn costliest(&self) -> Duration {
        self.items.first().map(|item| item.cost).unwrap_or_default()
    }
}

/// Batches in the order of their costliest items.
pub fn batches<T>(mut items: Vec<Item<T>>) -> Vec<Batch<T>> {
    let mut left: Duration = items.iter().map(|item| item.cost).sum();
    // Handing out costs time for each batch, and the last batch's length is waited for.
    let balanced = Duration::from_secs_f64((left.as_secs_f64().sqrt() / 8.0).max(2.0));
    let (least, most) = (SMALLEST_BATCH.max(left / MOST_BATCHES), balanced);
    let mut costliest: BTreeMap<usize, Duration> = BTreeMap::new();
    for item in &items {
        let cost = costliest.entry(item.file).or_default();
        *cost = item.cost.max(*cost);
    }
    items.sort_by_key(|item| {
        (
            Reverse(costliest[&item.file]),
            item.file,
            Reverse(item.cost),
        )
    });

    let (mut batches, mut budget) = (Vec::<Batch<T>>::new(), Duration::ZERO);
    for item in items {
        let cost = item.cost;
        match batches.last_mut() {
            Some(batch) if cost <= budget => batch.items.push(item),
            _ => {
                budget = (left / SHARES).min(most).max(least);
                batches.push(Batch { items: vec![item] });
            }
        }
        (budget, left) = (budget.saturating_sub(cost), left - cost);
    }
    for batch in &mut batches {
        batch.items.sort_by_key(|item| Reverse(item.cost));
    }
    batches.sort_by_key(|batch| Reverse(batch.costliest()));
    batches
}

/// Deals batches, in order, to at most `count` lanes of about equal cost.
pub fn lanes<T>(batches: Vec<Batch<T>>, count: usize) -> Vec<Vec<Batch<T>>> {
    let count = count.min(batches.len());
    let mut lanes: Vec<_> = (0..count).map(|_| Vec::new()).collect();
    let mut lightest: BinaryHeap<_> = (0..count)
        .map(|lane| Reverse((Duration::ZERO, lane)))
        .collect();
    for batch in batches {
        if let Some(mut top) = lightest.peek_mut() {
            let Reverse((load, lane)) = &mut *top;
            *load += batch.cost();
            lanes[*lane].push(batch);
        }
    }
    lanes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(sizes: impl Iterator<Item = u64>) -> Vec<Item<usize>> {
        let item = |(work, bytes): (usize, u64)| Item {
            work,
            cost: cost_of_bitcode(bytes),
            file: bytes.ilog2() as usize,
        };
        sizes.enumerate().map(item).collect()
    }

    #[test]
    fn large_modules_go_first_and_alone_and_tiny_ones_share() {
        let batches = batches(items([2000; 300].into_iter().chain([3 << 20, 9 << 20])));
        let works = |batch: &Batch<usize>| batch.items.iter().map(|item| item.work).collect();
        let works: Vec<Vec<_>> = batches.iter().map(works).collect();
        assert_eq!(works[..2], [[301], [300]]);
        assert!(works.len() < 30, "{}", works.len());
        let mut all = works.concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..302));
    }

    #[test]
    fn a_huge_corpus_makes_a_bounded_number_of_batches_and_even_lanes() {
        let batches = batches(items((0..100_000).map(|n| 1000 + n * 7919 % 5_000_000)));
        assert!(
            batches.len() <= 2 * MOST_BATCHES as usize,
            "{}",
            batches.len()
        );
        let load = |lane: &Vec<Batch<usize>>| lane.iter().map(Batch::cost).sum::<Duration>();
        let loads: Vec<_> = lanes(batches, 7).iter().map(load).collect();
        assert_eq!(loads.len(), 7);
        assert!(
            loads
                .iter()
                .all(|load| load.div_duration_f64(loads[0]) < 1.01)
        );
    }
}
