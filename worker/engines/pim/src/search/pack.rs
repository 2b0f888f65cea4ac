//! Builds a pipeline for a tiling: the shortest interval at which its units fit the cores.
//!
//! For a given interval, dynamic programming finds how far each number of cores can get, over all
//! ways to group them into stages. Bisection finds the interval.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::chip::Cycles;
use crate::schedule::{Filler, Routes, Scheduler, Stage};

/// Bisection stops when the interval is known to one part in this many.
const PRECISION: Cycles = 200;
/// How often a stage that overruns is tried again with lighter cores.
const RETREATS: usize = 2;

/// The furthest that some number of cores gets: its last stage, and the cores before that.
struct Reach {
    stage: Arc<Stage>,
    earlier_cores: usize,
}

enum Attempt {
    Fits(Stage),
    /// It would get no further than another way does.
    Useless,
    /// Its cores wait for each other so long that more of them cannot help.
    Stalls,
}

pub struct Packer<'a> {
    pub scheduler: Scheduler<'a>,
    pub routes: Routes,
    pub attempts: &'a AtomicUsize,
}

impl Packer<'_> {
    /// None if the crossbars do not suffice.
    pub fn pack(&self) -> Option<Vec<Arc<Stage>>> {
        let Scheduler { chip, tiling, .. } = self.scheduler;
        let unbounded = Filler::new(&self.scheduler, 0, self.routes).reach(chip.cores, Cycles::MAX);
        if unbounded.last() != Some(&tiling.units()) {
            return None;
        }

        let longest_unit = (0..tiling.units())
            .map(|unit| tiling.cycles(unit..unit + 1))
            .max()?;
        let mut low = longest_unit.max(tiling.cycles(0..tiling.units()) / chip.cores as Cycles);
        let mut step = low / 6 + 1;
        let (mut high, mut stages) = loop {
            match self.pack_at(low + step) {
                Some(stages) => break (low + step, stages),
                None => (low, step) = (low + step, step.checked_mul(2)?),
            }
        };
        while high - low > 1 + high / PRECISION {
            let interval = low.midpoint(high);
            match self.pack_at(interval) {
                Some(tighter) => (high, stages) = (interval, tighter),
                None => low = interval,
            }
        }
        Some(stages)
    }

    fn pack_at(&self, interval: Cycles) -> Option<Vec<Arc<Stage>>> {
        self.attempts.fetch_add(1, Ordering::Relaxed);
        let Scheduler { chip, tiling, .. } = self.scheduler;
        let mut best: Vec<Option<Reach>> = (0..=chip.cores).map(|_| None).collect();
        let end_of =
            |reach: &Option<Reach>| reach.as_ref().map_or(0, |reach| reach.stage.units.end);
        let mut furthest = 0;
        for used in 0..=chip.cores {
            let start = end_of(&best[used]);
            if start == tiling.units() {
                let chain = std::iter::successors(best[used].as_ref(), |reach| {
                    best[reach.earlier_cores].as_ref()
                });
                let mut stages: Vec<_> = chain.map(|reach| reach.stage.clone()).collect();
                stages.reverse();
                return Some(stages);
            }
            let hopeless = tiling.cycles(start..tiling.units()).div_ceil(interval)
                > (chip.cores - used) as Cycles;
            if (used > 0 && start <= furthest) || hopeless {
                continue;
            }
            furthest = start;

            let filler = Filler::new(&self.scheduler, start, self.routes);
            let sizes = std::iter::successors(Some(1), |&cores| Some(cores + 1 + cores / 16));
            for cores in sizes.take_while(|cores| used + cores <= chip.cores) {
                match self.attempt(&filler, cores, interval, end_of(&best[used + cores])) {
                    Attempt::Fits(stage) => {
                        let finished = stage.units.end == tiling.units();
                        best[used + cores] = Some(Reach {
                            stage: Arc::new(stage),
                            earlier_cores: used,
                        });
                        if finished {
                            break;
                        }
                    }
                    Attempt::Useless => {}
                    Attempt::Stalls => break,
                }
            }
        }
        None
    }

    /// A stage of `cores` that takes at most `interval` and ends beyond unit `to_beat`.
    fn attempt(&self, filler: &Filler, cores: usize, interval: Cycles, to_beat: usize) -> Attempt {
        let mut limit = interval;
        for _ in 0..=RETREATS {
            let ends = filler.reach(cores, limit);
            if ends.last().is_none_or(|&end| end <= to_beat) {
                break;
            }
            let stage = filler.stage(&ends);
            match stage.makespan.saturating_sub(interval) {
                0 => return Attempt::Fits(stage),
                overrun if overrun > interval && cores > 1 => return Attempt::Stalls,
                overrun => limit = limit.saturating_sub(overrun),
            }
        }
        Attempt::Useless
    }
}
