//! Picks the designs to compile when the budget does not cover them all.
//!
//! The first round spreads evenly over every axis. Each later one predicts the other designs'
//! figures from those so far, and takes the ones that would add most hypervolume to the front.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::goals::FrontObjective;
use crate::outcome::Run;
use crate::space::{Design, Point, Space};
use crate::surrogate::Surrogate;

/// The share of the budget that the first round takes, and the number of rounds after it.
const FIRST_SHARE: f64 = 0.25;
const LATER_ROUNDS: usize = 7;
/// In a larger space, only this many random designs and the neighbours of the known ones are rated.
const RATED: u64 = 4096;
/// The hypervolume is summed along this many rays from the worst corner.
const RAYS: usize = 512;
/// Predictions come from at most this many designs, since their time grows with its square.
const MOST_LEARNT: usize = 400;

/// A design, for all the models.
struct Observation {
    levels: Vec<usize>,
    /// The front's costs for each model, and the limits' excesses. None unless all compiled.
    figures: Option<[Vec<f64>; 2]>,
}

/// The designs of the next round, given all runs so far. There are none when the sweep is done.
pub fn next_designs(space: &Space, runs: &[(Point, Run)]) -> Vec<Design> {
    let done = BTreeSet::from_iter(runs.iter().map(|(point, _)| point.design));
    let budget = space
        .budget
        .map_or(u64::MAX, |points| points / space.models.len() as u64);
    if budget >= space.designs() {
        return (0..space.designs())
            .map(Design)
            .filter(|it| !done.contains(it))
            .collect();
    }
    let (budget, mut random) = (budget as usize, Rng::with_seed(done.len() as u64));
    let first = (budget as f64 * FIRST_SHARE).ceil() as usize;
    let chosen = match done.len() {
        0 => spread(space, first, &mut random),
        known if known >= budget => BTreeSet::new(),
        known => {
            let count = (budget - first).div_ceil(LATER_ROUNDS).min(budget - known);
            best(
                space,
                &observe(space, runs),
                &candidates(space, &done, &mut random),
                count,
                &mut random,
            )
        }
    };
    chosen.into_iter().collect()
}

/// A Latin hypercube: every value of an axis comes equally often.
fn spread(space: &Space, count: usize, random: &mut Rng) -> BTreeSet<Design> {
    let column = |size: usize| {
        let mut levels = Vec::from_iter((0..count).map(|nth| (2 * nth + 1) * size / (2 * count)));
        random.shuffle(&mut levels);
        levels
    };
    let columns = Vec::from_iter(space.sizes().into_iter().map(column));
    (0..count)
        .map(|nth| space.design(&Vec::from_iter(columns.iter().map(|it| it[nth]))))
        .collect()
}

fn observe(space: &Space, runs: &[(Point, Run)]) -> Vec<Observation> {
    let mut sorted = Vec::from_iter(runs);
    sorted.sort_by_key(|(point, _)| (point.design, point.model));
    let objectives = space.objectives();
    let of_design = |runs: &[&(Point, Run)]| {
        let (mut costs, mut excesses) = (Vec::new(), Vec::new());
        for (point, run) in runs {
            let (figures, constraints) = (run.figures()?, &space.models[point.model].constraints);
            let is_own = |it: &&FrontObjective| {
                point.model == 0 || !matches!(it, FrontObjective::Area | FrontObjective::Crossbars)
            };
            costs.extend(
                objectives
                    .iter()
                    .filter(is_own)
                    .map(|it| it.cost(figures, constraints)),
            );
            excesses.extend(constraints.excesses(figures).map(|(_, excess)| excess));
        }
        Some([costs, excesses])
    };
    let designs = sorted.chunk_by(|a, b| a.0.design == b.0.design);
    designs
        .map(|runs| Observation {
            levels: space.levels(runs[0].0.design),
            figures: of_design(runs),
        })
        .collect()
}

fn candidates(space: &Space, done: &BTreeSet<Design>, random: &mut Rng) -> Vec<Design> {
    let mut all = BTreeSet::new();
    if space.designs() <= RATED + done.len() as u64 {
        all.extend((0..space.designs()).map(Design));
    } else {
        all.extend((0..RATED).map(|_| Design(random.u64(..space.designs()))));
        let (known, sizes) = (Vec::from_iter(done), space.sizes());
        for _ in 0..RATED {
            let (mut levels, axis) = (
                space.levels(*known[random.usize(..known.len())]),
                random.usize(..sizes.len()),
            );
            levels[axis] = random.usize(..sizes[axis]);
            all.insert(space.design(&levels));
        }
    }
    // Designs that are rated alike are then taken at random.
    let mut all = Vec::from_iter(all.difference(done).copied());
    random.shuffle(&mut all);
    all
}

fn best(
    space: &Space,
    seen: &[Observation],
    candidates: &[Design],
    count: usize,
    random: &mut Rng,
) -> BTreeSet<Design> {
    let known = Vec::from_iter(
        seen.iter()
            .filter_map(|it| Some((&*it.levels, it.figures.as_ref()?))),
    );
    let Some(&(_, example)) = known.first() else {
        return candidates.iter().copied().take(count).collect();
    };
    let sizes = space.sizes();
    let learnt = random.choose_multiple(&known, MOST_LEARNT);
    let figures = Surrogate::new(&sizes, learnt.iter().map(|it| it.0).collect());
    let [costs, excesses] = [0, 1].map(|part| {
        let fit = |nth: usize| figures.fit(learnt.iter().map(|it| it.1[part][nth]));
        Vec::from_iter((0..example[part].len()).map(fit))
    });
    let tried = random.choose_multiple(seen, MOST_LEARNT);
    let verdicts = Surrogate::new(&sizes, tried.iter().map(|it| &*it.levels).collect());
    let refusal = verdicts.fit(tried.iter().map(|it| f64::from(it.figures.is_none())));

    let mut front = Front::new(known.iter().map(|(_, [costs, _])| &**costs), random);
    for (_, [costs, _]) in known
        .iter()
        .filter(|(_, [_, excesses])| excesses.iter().all(|&it| it <= 0.0))
    {
        front.add(&front.reach(costs));
    }
    let rate = |&design: &Design| {
        let levels = space.levels(design);
        let place = figures.place(&levels);
        let misses = excesses.iter().map(|it| it.hopeful(&place));
        let unfit = misses.fold(refusal.hopeful(&verdicts.place(&levels)) - 0.5, f64::max);
        let costs = Vec::from_iter(costs.iter().map(|it| it.hopeful(&place)));
        (design, unfit.max(0.0), front.reach(&costs))
    };
    let mut rated = Vec::from_iter(candidates.iter().map(rate));
    let mut chosen = BTreeSet::new();
    while chosen.len() < count {
        let merits = rated
            .iter()
            .map(|(_, unfit, reach)| (-unfit, front.gain(reach), front.nearness(reach)));
        let Some((index, _)) = merits
            .enumerate()
            .reduce(|best, next| if next.1 > best.1 { next } else { best })
        else {
            break;
        };
        let (design, _, reach) = rated.swap_remove(index);
        front.add(&reach);
        chosen.insert(design);
    }
    chosen
}

/// A front, by how far it reaches along each ray. The hypervolume is the sum of those lengths to
/// the power of the dimensions.
struct Front {
    /// The worst corner, and the range of each cost.
    scales: Vec<[f64; 2]>,
    rays: Vec<Vec<f64>>,
    volumes: Vec<f64>,
}

impl Front {
    fn new<'a>(costs: impl Iterator<Item = &'a [f64]> + Clone, random: &mut Rng) -> Self {
        let dimensions = costs.clone().next().map_or(0, <[f64]>::len);
        let scale = |nth: usize| {
            let [best, worst] = [f64::min, f64::max]
                .map(|pick| costs.clone().map(|it| it[nth]).reduce(pick).unwrap_or(0.0));
            let range = (worst - best).max(0.02);
            [worst + 0.1 * range, range]
        };
        let mut ray = |_| {
            let ray = Vec::from_iter((0..dimensions).map(|_| 0.02 + random.f64()));
            let length = ray.iter().map(|it| it * it).sum::<f64>().sqrt();
            ray.into_iter().map(|it| it / length).collect()
        };
        Self {
            scales: (0..dimensions).map(scale).collect(),
            rays: (0..RAYS).map(&mut ray).collect(),
            volumes: vec![0.0; RAYS],
        }
    }

    /// What a point alone would give each ray.
    fn reach(&self, costs: &[f64]) -> Vec<f64> {
        let gains = costs
            .iter()
            .zip(&self.scales)
            .map(|(cost, [worst, range])| ((worst - cost) / range).max(0.02));
        let gains = Vec::from_iter(gains);
        let length = |ray: &Vec<f64>| {
            gains
                .iter()
                .zip(ray)
                .map(|(gain, share)| gain / share)
                .fold(f64::MAX, f64::min)
        };
        self.rays
            .iter()
            .map(|ray| length(ray).powi(gains.len() as i32))
            .collect()
    }

    fn add(&mut self, reach: &[f64]) {
        self.volumes
            .iter_mut()
            .zip(reach)
            .for_each(|(own, other)| *own = own.max(*other));
    }

    fn gain(&self, reach: &[f64]) -> f64 {
        reach
            .iter()
            .zip(&self.volumes)
            .map(|(other, own)| (other - own).max(0.0))
            .sum()
    }

    /// How close a point that adds nothing comes.
    fn nearness(&self, reach: &[f64]) -> f64 {
        reach
            .iter()
            .zip(&self.volumes)
            .map(|(other, own)| other / own.max(f64::MIN_POSITIVE))
            .fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{Figures, Verdict};
    use crate::space::tests::space;

    /// A made-up chip, whose memory sets the pace once its cores are many. Small ones are refused.
    fn run(levels: &[usize]) -> Run {
        let [cores, adcs, width, memory] = [0, 1, 2, 3].map(|axis| 2_f64.powi(levels[axis] as i32));
        let figures = Figures {
            simulated_interval_ns: (100.0 / cores / adcs.sqrt()).max(30.0 / width)
                * (1.0 + 1.0 / memory),
            area_mm2: cores * (2.0 + adcs + memory) + 2.0 * width,
            ..Figures::default()
        };
        let verdict = if cores * memory < 2.0 {
            Verdict::Refused(String::new())
        } else {
            Verdict::Compiled(figures.into())
        };
        Run {
            job: String::new(),
            cached: false,
            verdict,
            warnings: Vec::new(),
        }
    }

    fn sweep(space: &Space) -> Vec<(Point, Run)> {
        let mut runs = Vec::new();
        loop {
            let points = space.points(&next_designs(space, &runs));
            if points.is_empty() {
                return runs;
            }
            runs.extend(
                points
                    .into_iter()
                    .map(|it| (it, run(&space.levels(it.design)))),
            );
        }
    }

    /// The exact area under the front, in logarithms, from an interval of 200 and an area of 1000.
    fn hypervolume(runs: &[(Point, Run)]) -> f64 {
        let gains = runs.iter().filter_map(|(_, run)| run.figures()).map(|it| {
            [
                (200.0 / it.simulated_interval_ns).ln(),
                (1000.0 / it.area_mm2).ln(),
            ]
        });
        let mut gains = Vec::from_iter(gains);
        gains.sort_by(|a, b| b[0].total_cmp(&a[0]));
        gains
            .iter()
            .fold((0.0, 0.0), |(volume, top): (f64, f64), [x, y]| {
                (volume + x * (y - top).max(0.0), top.max(*y))
            })
            .0
    }

    #[test]
    fn a_tenth_of_the_points_finds_nearly_all_of_the_hypervolume() {
        let five: &[f64] = &[1.0, 2.0, 3.0, 4.0, 5.0];
        let mut space = space(
            &["a"],
            &[
                ("core_cnt", five),
                ("adc_count", five),
                ("bus_width", five),
                ("rob_size", &five[..4]),
            ],
        );
        space.front = vec![FrontObjective::Throughput, FrontObjective::Area];
        let all = sweep(&space);
        space.budget = Some(50);
        let some = sweep(&space);
        assert_eq!(
            (
                all.len(),
                BTreeSet::from_iter(some.iter().map(|it| it.0)).len()
            ),
            (500, 50)
        );
        let share = hypervolume(&some) / hypervolume(&all);
        assert!(share > 0.97, "{share}");
    }
}
