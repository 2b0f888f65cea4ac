//! Builds a pipeline for a tiling: the shortest interval at which its units fit the cores.
//!
//! For a given interval, dynamic programming finds how far each number of cores can get, over all
//! ways to group them into stages. Bisection finds the interval.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::chip::Cycles;
use crate::schedule::{Filler, Routes, Scheduler, Stage};

/// Bisection stops when the interval is known to one part in this many.
const PRECISION: Cycles = 200;
/// The search for the interval first moves from its guess by one part in this many.
const FIRST_STEP: Cycles = 40;
/// How often a stage that overruns is tried again with lighter cores.
const RETREATS: usize = 2;
/// A stage stops growing once this many sizes in a row have overrun.
const MAX_OVERRUNS: usize = 3;

/// The furthest that some number of cores gets: its last stage, and the cores before that.
struct Prefix {
    stage: Arc<Stage>,
    earlier_cores: usize,
}

/// A stage that begins after `earlier_cores`, and is tried at one size after another.
struct TrialStage<'a> {
    filler: Filler<'a>,
    earlier_cores: usize,
    overruns: usize,
}

pub(crate) struct Packer<'a> {
    pub scheduler: Scheduler<'a>,
    pub routes: Routes,
    pub attempts: &'a AtomicUsize,
}

impl Packer<'_> {
    /// The stages and their interval, or None if the crossbars do not suffice. The nearer that
    /// `guess` is to the interval, the sooner it is found.
    pub(crate) fn pack(&self, guess: Cycles) -> Option<(Vec<Arc<Stage>>, Cycles)> {
        let Scheduler { chip, tiling, .. } = self.scheduler;
        let unbounded = Filler::new(&self.scheduler, 0, self.routes).reach(chip.cores, Cycles::MAX);
        if unbounded.last() != Some(&tiling.units()) {
            return None;
        }

        let longest_unit = (0..tiling.units())
            .map(|unit| tiling.cycles(unit..unit + 1))
            .max()?;
        let mut low = longest_unit.max(tiling.cycles(0..tiling.units()) / chip.cores as Cycles);
        let mut high = guess.max(low + 1);
        let mut step = high / FIRST_STEP + 1;
        let mut stages = loop {
            match self.pack_at(high) {
                Some(stages) => break stages,
                None => (low, high, step) = (high, high.checked_add(step)?, step.checked_mul(2)?),
            }
        };
        while high - low > 1 + high / PRECISION {
            let interval = low.midpoint(high).max(high.saturating_sub(step));
            step = step.saturating_mul(2);
            match self.pack_at(interval) {
                Some(tighter) => (high, stages) = (interval, tighter),
                None => low = interval,
            }
        }
        Some((stages, high))
    }

    fn pack_at(&self, interval: Cycles) -> Option<Vec<Arc<Stage>>> {
        self.attempts.fetch_add(1, Ordering::Relaxed);
        let Scheduler { chip, tiling, .. } = self.scheduler;
        let begin = |start, earlier_cores| TrialStage {
            filler: Filler::new(&self.scheduler, start, self.routes),
            earlier_cores,
            overruns: 0,
        };
        let mut best: Vec<Option<Prefix>> = vec![None];
        let mut due: BTreeMap<usize, Vec<TrialStage>> = BTreeMap::from([(1, vec![begin(0, 0)])]);
        let mut furthest = 0;
        while let Some((used, mut trials)) = due.pop_first().filter(|&(used, _)| used <= chip.cores)
        {
            best.resize_with(used, || None);
            best.push(furthest_stage(&mut trials, used, interval, furthest));
            if let Some(reach) = &best[used] {
                furthest = reach.stage.units.end;
                if furthest == tiling.units() {
                    let chain = std::iter::successors(Some(reach), |reach| {
                        best[reach.earlier_cores].as_ref()
                    });
                    let mut stages: Vec<_> = chain.map(|reach| reach.stage.clone()).collect();
                    stages.reverse();
                    return Some(stages);
                }
                if tiling.cycles(furthest..tiling.units()).div_ceil(interval)
                    <= (chip.cores - used) as Cycles
                {
                    trials.push(begin(furthest, used));
                }
            }
            for stage in trials
                .into_iter()
                .filter(|stage| stage.overruns < MAX_OVERRUNS)
            {
                let next = used + 1 + (used - stage.earlier_cores) / 12;
                due.entry(next.min(chip.cores.max(used + 1)))
                    .or_default()
                    .push(stage);
            }
        }
        None
    }
}

/// Of the stages that end with core `used`, the one that gets furthest beyond unit `to_beat`.
///
/// Filling cores is cheap, but cannot see them wait for each other. Stages are therefore
/// scheduled by how far each is expected to get, until one fits.
fn furthest_stage(
    trials: &mut [TrialStage],
    used: usize,
    interval: Cycles,
    to_beat: usize,
) -> Option<Prefix> {
    let priority = |trials: &[TrialStage], index: usize, limit, retreats: usize| {
        let ends = trials[index]
            .filler
            .reach(used - trials[index].earlier_cores, limit);
        (
            ends.last().copied().unwrap_or(0),
            Reverse(retreats),
            index,
            limit,
            ends,
        )
    };
    let mut queue: BinaryHeap<_> = (0..trials.len())
        .map(|index| priority(trials, index, interval, 0))
        .collect();
    for &(end, _, index, ..) in &queue {
        let TrialStage {
            filler,
            earlier_cores,
            overruns,
        } = &mut trials[index];
        // Handing tiles on can hold a young stage back, but only until it covers its layer.
        let behind = filler.cycles_between(end, to_beat) / interval;
        *overruns +=
            usize::from(behind > 0 && used - *earlier_cores > 1 && filler.is_past_its_inputs(end));
    }
    while let Some((_, Reverse(retreats), index, limit, ends)) =
        queue.pop().filter(|&(end, ..)| end > to_beat)
    {
        let stage = trials[index].filler.stage(&ends);
        let overrun = stage.makespan.saturating_sub(interval);
        if overrun == 0 {
            trials[index].overruns = 0;
            return Some(Prefix {
                stage: Arc::new(stage),
                earlier_cores: trials[index].earlier_cores,
            });
        }
        if retreats == 0 {
            trials[index].overruns += if overrun > interval {
                MAX_OVERRUNS
            } else {
                usize::from(overrun > interval / 16)
            };
        }
        if retreats < RETREATS {
            queue.push(priority(
                trials,
                index,
                limit.saturating_sub(overrun),
                retreats + 1,
            ));
        }
    }
    None
}
