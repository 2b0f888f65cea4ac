//! Learning a policy. Each round runs the last policy on a module, tries other decisions at the
//! sites that it meets, and notes which were better. The next policy imitates the better ones, and
//! gives each the weight of the bytes that it made a difference of.

use std::io;

use forust_ml::constraints::Constraint;
use forust_ml::{GradientBooster, Matrix};
use serde::{Deserialize, Serialize};

use crate::hash::draw;
use crate::policy::{History, INPUTS, Trees, UNWIND_TABLES};
use crate::search::{self, LEAST_GAIN, Moves, Run, Runner};
use crate::{Error, Policy};

/// In bytes. Wrongly inlining a large function costs far more than rightly doing so gains, and a
/// lower limit would hide that.
const MOST_WEIGHT: f64 = 2000.0;
/// Added to the scores in C++. An inline function goes only when all of its calls are inlined, so
/// trials of single calls find less gain in inlining than a policy that inlines them all has.
const OPTIMISM: f64 = 0.4;
/// More of one of these is never a reason to inline. Trees that may not say so learn less noise.
const COSTS: [&str; 5] = [
    "cost_estimate",
    "callee_cost",
    "cost_of_all_calls",
    "call_penalty",
    "unsimplified_common_instructions",
];
/// Even a move that the policy is sure of is tried at times.
const LEAST_PROMISE: f64 = 0.02;
/// This share of all sites also teaches the heuristic's answer, with the weight of one byte. That
/// decides where trials have shown nothing.
const HEURISTIC_SHARE: f64 = 0.02;
/// An earlier round's examples count for this much less, since later decisions have changed.
const DECAY: f32 = 0.8;
const MOST_EXAMPLES: usize = 1_000_000;

#[derive(Clone, Serialize, Deserialize)]
struct Example {
    inputs: Vec<f32>,
    inline: bool,
    /// In bytes.
    weight: f32,
    project: u32,
}

/// Decisions to imitate, the newest last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Examples(Vec<Example>);

/// Makes up to `trials` compiles that each change some decisions of `run`.
pub(crate) fn explore(
    runner: &mut Runner,
    run: &Run,
    trials: u32,
    seed: u64,
) -> Result<Examples, Error> {
    let (sites, mut history) = (&run.compiled.sites, History::new(runner.traits()));
    let inputs = Vec::from_iter((0..run.calls.len()).map(|index| history.inputs(sites, index)));
    // Each example has a twin for the same code without unwind tables, which is `bare`.
    let kinds = [false, true]
        .into_iter()
        .filter(|&bare| bare || runner.traits().has_unwind_tables);
    let kinds = Vec::from_iter(kinds);
    let example = |index: usize, bare: bool, inline, weight: f64| {
        let mut inputs = Vec::from(inputs[index]);
        inputs[UNWIND_TABLES] = (!bare).into();
        Example {
            inputs,
            inline,
            weight: weight as f32,
            project: 0,
        }
    };
    let drawn = (0..inputs.len()).filter(|&index| draw(seed, index as u64) < HEURISTIC_SHARE);
    let default = |index| sites.site(index).heuristic_inlines();
    let defaults = drawn.flat_map(|at| kinds.iter().map(move |&bare| (at, bare)));
    let mut examples =
        Vec::from_iter(defaults.map(|(at, bare)| example(at, bare, default(at), 1.0)));

    // This orders them as drawing without replacement would, with their promises as weights.
    let mut moves = Moves::of(run, |change| {
        draw(seed, change.id).ln() / (change.promise + LEAST_PROMISE)
    });
    for _ in 0..trials {
        let chosen = moves.take_independent();
        if chosen.is_empty() {
            break;
        }
        let Some(trial) = runner.try_moves(run, &chosen)? else {
            continue;
        };
        for verdict in search::judge(run, &trial, chosen) {
            let [change] = verdict.moves.as_slice() else {
                continue;
            };
            for &bare in &kinds {
                let is_twin = bare && kinds.len() > 1;
                let growth = verdict.growth - if is_twin { verdict.table_growth } else { 0.0 };
                let weight = (growth.abs() / change.sites.len() as f64).min(MOST_WEIGHT);
                let better = |index: usize| sites.answers[index] != (growth < 0.0);
                let taught = change.sites.iter().filter(|_| growth.abs() >= LEAST_GAIN);
                examples.extend(taught.map(|&at| example(at, bare, better(at), weight)));
            }
        }
    }
    Ok(Examples(examples))
}

impl Examples {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in the examples of each module, with the number of its project. If they are too many,
    /// a sample fills half of the room.
    pub fn add_round(
        &mut self,
        modules: impl Iterator<Item = io::Result<(usize, Self)>>,
        seed: u64,
    ) -> io::Result<()> {
        self.0
            .iter_mut()
            .for_each(|example| example.weight *= DECAY);
        let (mut rng, mut fresh, mut seen) = (fastrand::Rng::with_seed(seed), Vec::new(), 0);
        for module in modules {
            let (project, examples) = module?;
            for mut example in examples.0 {
                example.project = project as u32;
                if seen < MOST_EXAMPLES / 2 {
                    fresh.push(example);
                } else if let Some(place) = fresh.get_mut(rng.usize(..=seen)) {
                    *place = example;
                }
                seen += 1;
            }
        }
        self.0.append(&mut fresh);
        self.0.drain(..self.0.len().saturating_sub(MOST_EXAMPLES));
        Ok(())
    }

    /// Nothing, unless there are examples of both answers. `worth` is that of a byte in each project.
    pub(crate) fn fit(&self, worth: &[f64], seed: u64) -> Option<Policy> {
        let (count, mut answers) = (self.0.len(), self.0.iter().map(|example| example.inline));
        let first = answers.next()?;
        answers.find(|&answer| answer != first)?;
        let column = |input| self.0.iter().map(move |it| f64::from(it.inputs[input]));
        let inputs = Vec::from_iter((0..INPUTS.len()).flat_map(column));
        let answers = Vec::from_iter(self.0.iter().map(|example| f64::from(example.inline)));
        let weight = |it: &Example| f64::from(it.weight) * worth[it.project as usize];
        let weights = Vec::from_iter(self.0.iter().map(weight));
        // A leaf needs a share of all the evidence, so that no tree learns one module by heart.
        let least_weight = (weights.iter().sum::<f64>() / 2000.0) as f32;
        let costs = (0..INPUTS.len()).filter(|&input| COSTS.contains(&INPUTS[input]));
        let costs = costs.map(|input| (input, Constraint::Negative));
        let mut booster = GradientBooster::default()
            .set_iterations(120)
            .set_learning_rate(0.1)
            .set_max_depth(7)
            .set_min_leaf_weight(least_weight)
            .set_l2(8.0 * least_weight)
            .set_monotone_constraints(Some(costs.collect()))
            .set_nbins(128)
            .set_colsample_bytree(0.6)
            .set_allow_missing_splits(false)
            .set_seed(seed)
            // Sums in another order would give another policy.
            .set_parallel(false);
        let inputs = Matrix::new(&inputs, count, INPUTS.len());
        booster.fit(&inputs, &answers, &weights, None).ok()?;
        Policy::of_trees(Trees::of(&booster)).shifted(OPTIMISM)
    }
}
