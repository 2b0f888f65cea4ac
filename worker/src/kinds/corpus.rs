//! The `trace` and `tune` runners. The parent gives the modules that the cache lacks to children,
//! in batches, and then collects all results into the job's files. Tuning does so twice: it traces,
//! to learn where its budget is best spent, and then searches.

mod batch;
mod dispatch;
mod results;
mod work;

use kiln_mlgo::plan;
use kiln_proto::kinds::corpus::Summary;
use kiln_proto::v1::{Failure, TraceSpec, TuneSpec};

use crate::context::Context;
use crate::runner::{Runner, Step};
use crate::toolchain;
use results::Results;
use work::Work;

impl Runner for TraceSpec {
    const ENGINE_VERSION: &'static str = kiln_mlgo::VERSION;
    const FETCHES_OWN_INPUTS: bool = true;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        run(self.into(), context)
    }
}

impl Runner for TuneSpec {
    const ENGINE_VERSION: &'static str = kiln_mlgo::VERSION;
    const FETCHES_OWN_INPUTS: bool = true;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        run(self.into(), context)
    }
}

fn run(mut work: Work, context: &Context) -> Result<Step<Summary>, Failure> {
    let manifest = work.manifest(context)?;
    if !work.step.batches.is_empty() {
        return batch::run(work, &manifest, context);
    }
    let mut children = context.children.as_slice();
    if context.assignment.step == 0 {
        work.check(&manifest)?;
        work.step = toolchain::choose(context)?;
        let costs =
            (manifest.modules.iter()).map(|module| plan::cost_of_bitcode(module.bitcode_bytes));
        if let Some(fan_out) = work.dispatch(&manifest, costs, context)? {
            return Ok(fan_out);
        }
    }
    if let (Some(budget), []) = (work.budget, work.step.trials.as_slice()) {
        let traced = Results::read(&work, children, context)?;
        // Such modules would get no trials, and pass for ones that cannot shrink.
        if let Some(failure) = traced.loss(&manifest, &[]) {
            return Err(failure);
        }
        let traces = manifest
            .modules
            .iter()
            .map(|module| traced.of(module, None).0.outcome.as_ref().ok());
        let traces: Vec<_> = traces.collect();
        let compiles = traces
            .iter()
            .flatten()
            .map(|trace| u64::from(trace.compiles));
        work.step.earlier_compiles = compiles.sum();
        work.step.trials = plan::trials(&traces, budget);
        let costs = traces
            .iter()
            .map(|trace| trace.map_or(plan::cost_of_bitcode(0), plan::cost_of_code));
        if let Some(fan_out) = work.dispatch(&manifest, costs, context)? {
            return Ok(fan_out);
        }
        children = &[];
    }
    Results::read(&work, children, context)?.deliver(&work, &manifest, context)
}
