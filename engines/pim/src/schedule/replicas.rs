//! Decides how many cores hold each part, and which, when layers overlap within a sample.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Scheduler;
use crate::chip::Cycles;
use crate::quantise::network::NodeId;

/// A sample's time is cut into this many periods, to see which parts are busy together.
const PERIODS: usize = 32;

/// What a part is asked to do.
#[derive(Clone)]
pub(super) struct Demand {
    /// From its first task to its last. Empty if the stage does not use the part.
    span: Range<usize>,
    tasks: usize,
    cycles: Cycles,
    crossbars: usize,
    layer: NodeId,
}

pub(super) struct Replicas<'a> {
    scheduler: &'a Scheduler<'a>,
    demands: Vec<Demand>,
    cores: Range<usize>,
}

impl<'a> Replicas<'a> {
    pub(super) fn new(scheduler: &'a Scheduler, span: Range<usize>, cores: Range<usize>) -> Self {
        let tiling = scheduler.tiling;
        let unused = |part: &crate::mapping::Part| Demand {
            span: 0..0,
            tasks: 0,
            cycles: 0,
            crossbars: part.crossbars(),
            layer: part.outputs[0].0,
        };
        let mut demands = Vec::from_iter(tiling.parts.iter().map(unused));
        for (position, task) in span.clone().zip(&tiling.tasks[span]) {
            if let Some(demand) = task.part().map(|part| &mut demands[part.index()]) {
                let first = if demand.tasks == 0 {
                    position
                } else {
                    demand.span.start
                };
                demand.span = first..position + 1;
                demand.tasks += 1;
                demand.cycles += task.cycles;
            }
        }
        Self {
            scheduler,
            demands,
            cores,
        }
    }

    /// Each part's replicas, up to `fill` of the crossbars. They go where a crossbar saves most
    /// time, and a layer's time counts `urgency` times.
    pub(super) fn count(&self, fill: f64, urgency: &[f64]) -> Vec<usize> {
        let mut spare = (fill * (self.cores.len() * self.scheduler.chip.crossbars) as f64) as usize;
        let mut layers = FxHashMap::<NodeId, (usize, usize)>::default();
        for demand in self.demands.iter().filter(|it| it.tasks > 0) {
            spare = spare.saturating_sub(demand.crossbars);
            let (parts, crossbars) = layers.entry(demand.layer).or_default();
            (*parts, *crossbars) = (*parts + 1, *crossbars + demand.crossbars);
        }
        let offer = |part: usize, replicas: usize| {
            let demand = &self.demands[part];
            let (parts, crossbars) = *layers.get(&demand.layer)?;
            let saving = demand.cycles as f64 / (replicas * (replicas + 1) * crossbars) as f64;
            let most = (self.cores.len() / parts).min(demand.tasks);
            // The bits of positive floats are in their order.
            let gain = (saving * urgency[demand.layer.index()]).to_bits();
            (replicas < most).then_some((gain, Reverse(part)))
        };
        let mut counts = vec![1; self.demands.len()];
        let mut offers = BinaryHeap::from_iter((0..counts.len()).filter_map(|part| offer(part, 1)));
        while let Some((_, Reverse(part))) = offers.pop() {
            let demand = &self.demands[part];
            if let Some(left) = spare.checked_sub(demand.crossbars) {
                spare = left;
                counts[part] += 1;
                offers.extend(offer(part, counts[part]));
            }
        }
        counts
    }

    /// Each part's cores. Parts that are busy together go to different ones, if they all fit so.
    /// A replica beyond the first is left out if there is no room for it.
    pub(super) fn place(&self, counts: &[usize], levels: &[Cycles]) -> Option<Vec<Vec<usize>>> {
        let longest = levels.iter().max()? + 1;
        let period = |position: usize| (levels[position] * PERIODS as Cycles / longest) as usize;
        let mut order = Vec::from_iter((0..counts.len()).filter(|&it| self.demands[it].tasks > 0));
        order.sort_by_key(|&part| Reverse(self.demands[part].crossbars));
        let further = order
            .iter()
            .flat_map(|&part| std::iter::repeat_n(part, counts[part] - 1));
        let chip = self.scheduler.chip;

        [false, true].into_iter().find_map(|tightly| {
            let mut hosts = vec![Vec::new(); counts.len()];
            let mut free = vec![chip.crossbars; chip.cores];
            let mut loads = vec![[0; PERIODS]; chip.cores];
            for part in order.iter().copied().chain(further.clone()) {
                let Demand {
                    ref span,
                    cycles,
                    crossbars,
                    ..
                } = self.demands[part];
                let is_first = hosts[part].is_empty();
                let (late, early) = (period(span.end - 1), period(span.start));
                let around = late.saturating_sub(1)..(early + 2).min(PERIODS);
                let open = self
                    .cores
                    .clone()
                    .filter(|core| free[*core] >= crossbars && !hosts[part].contains(core));
                let best = open.min_by_key(|&core| match tightly && is_first {
                    true => (0, free[core]),
                    false => (
                        loads[core][around.clone()].iter().sum(),
                        chip.crossbars - free[core],
                    ),
                });
                let core = match best {
                    Some(core) => core,
                    None if is_first => return None,
                    None => continue,
                };
                free[core] -= crossbars;
                hosts[part].push(core);
                let load = cycles / (counts[part] * (early + 1 - late)) as Cycles;
                loads[core][late..=early]
                    .iter_mut()
                    .for_each(|it| *it += load + 1);
            }
            Some(hosts)
        })
    }
}
