//! The `trace`, `tune` and `train` runners. Each works in rounds: the parent gives the modules that
//! the cache lacks to children, in batches, and then collects all results. A trace has one round.
//! The others first compile each module with the heuristic, to learn what the program uses of it.

mod batch;
mod briefs;
mod delivery;
mod dispatch;
mod program;
mod results;
mod train;
mod tune;
mod work;

use kiln_mlgo::plan;
use kiln_proto::kinds::corpus::Summary;
use kiln_proto::v1::{CorpusStep, Failure, TraceSpec, TrainSpec, TuneSpec};

use crate::context::Context;
use crate::runner::{Runner, Step, version};
use crate::toolchain;
use dispatch::Task;
use results::Results;
use work::{Goal, Work};

macro_rules! runners {
    ($($spec:ty),*) => {$(
        impl Runner for $spec {
            const ENGINE_VERSION: &'static str = kiln_mlgo::VERSION;
            const FETCHES_OWN_INPUTS: bool = true;

            fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
                run(self.into(), context)
            }
        }
    )*};
}
runners!(TraceSpec, TuneSpec, TrainSpec);

fn run(mut work: Work, context: &Context) -> Result<Step<Summary>, Failure> {
    let (manifest, engine) = (work.manifest(context)?, version::<TraceSpec>());
    if !work.step.batches.is_empty() {
        return batch::run(work, &manifest, context);
    }
    let mut children = context.children.as_slice();
    if context.assignment.step == 0 || work.step.engine != engine {
        work.check(&manifest, context)?;
        let (step, clang) = toolchain::choose(context)?;
        work.step = CorpusStep { engine, ..step };
        work.check_policy(&clang, context)?;
        let tasks = manifest
            .modules
            .iter()
            .enumerate()
            .map(|(module, facts)| Task {
                module,
                cost: plan::cost_of_bitcode(facts.bitcode_bytes),
                brief: None,
            });
        let tasks = work.uncached(&manifest, tasks.collect(), context)?;
        if let Some(fan_out) = work.dispatch(&manifest, &tasks, context)? {
            return Ok(fan_out);
        }
        children = &[];
    }
    match work.goal.clone() {
        Goal::Trace => {
            let results = Results::read(&work, children, context)?;
            delivery::of_trace(&work, &manifest, &results, context)
        }
        Goal::Tune { budget } => tune::run(work, budget, &manifest, children, context),
        Goal::Train(plan) => train::run(work, &plan, &manifest, children, context),
    }
}
