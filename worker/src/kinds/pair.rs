//! The `pair` runner: two benchmarks in turns, until their samples decide or the budget ends.
//!
//! Each turn starts both programs anew, since one process can be steadily faster than another of the
//! same program. A coin chooses which side goes first, so no rhythm in the noise can favour one.

use std::fs;
use std::time::{Duration, Instant};

use kiln_comparison::{Outcome, Refusal, Turns, table};
use kiln_proto::kinds::pair::{MARKDOWN_FILE, SIDES, Summary};
use kiln_proto::v1::pair_side::Benchmark;
use kiln_proto::v1::{Backend, Failure, FailureClass, Measurement, PairSpec};
use kiln_proto::{Invalid, time};

use super::{model, tool};
use crate::benchmark::record::Record;
use crate::benchmark::series::Subject;
use crate::context::Context;
use crate::failures::disk;
use crate::folders::remove_tree;
use crate::runner::{Runner, Step};

/// The shorter a turn is, the more likely both sides meet the same noise.
const ROUND_TIME: Duration = Duration::from_millis(25);

impl Runner for PairSpec {
    const ENGINE_VERSION: &'static str = kiln_bench::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let budget = self.time_budget();
        let request = context.assignment.request.as_ref();
        if request.is_some_and(|job| job.time_limit() <= budget) {
            let problem = "must be below the job's timeout; lower it, or raise --timeout";
            return Err(Invalid::new("budget", problem).into());
        }
        let mut record = Record::new(context, Subject::of_inputs(self, ""));
        let [a, b] = self.sides()?;
        let mut sides = [Side::new(0, a, context)?, Side::new(1, b, context)?];
        context.progress("warm up", 0, 1);
        let trial = [sides[0].trial(&mut record)?, sides[1].trial(&mut record)?];
        let mut turns =
            Turns::new(self.rules.clone().unwrap_or_default(), trial).map_err(refused)?;

        let began = Instant::now();
        while turns.count() == 0 || !turns.have_ended() && began.elapsed() < budget {
            let stage = format!("measure: turn {}", turns.count() + 1);
            context.progress(&stage, 0, 1);
            let (first, mut turn) = (usize::from(fastrand::bool()), [Vec::new(), Vec::new()]);
            for side in [first, 1 - first] {
                turn[side] = sides[side].turn()?;
            }
            turns.add(turn).map_err(refused)?;
        }

        let comparison = turns.comparison();
        let markdown = table::markdown(&comparison);
        fs::write(context.outputs().join(MARKDOWN_FILE), markdown).map_err(disk)?;
        let class = match Outcome::of(&comparison) {
            Outcome::Passed => None,
            Outcome::Failed => Some(FailureClass::Deterministic),
            Outcome::Undecided if self.allow_undecided => {
                record.warn("the budget ended before the answer was clear".into());
                None
            }
            Outcome::Undecided => Some(FailureClass::BadInput),
        };
        let failure = class.map(|class| Failure::new(class, &comparison.problem));
        let summary = Summary {
            comparison,
            turns: turns.count(),
            seconds: began.elapsed().as_secs_f64(),
            machine: record.machine(),
        };
        Ok(record.finish(summary, failure))
    }
}

fn refused(refusal: Refusal) -> Failure {
    Failure::new(FailureClass::Deterministic, refusal)
}

struct Side {
    name: &'static str,
    /// With the counts of one turn.
    benchmark: Benchmark,
    context: Context,
    /// What a tool's first run has shown.
    needs_broker: bool,
}

impl Side {
    fn new(place: usize, benchmark: &Benchmark, job: &Context) -> Result<Self, Failure> {
        let (name, context) = (SIDES[place], job.for_part(SIDES[place]));
        let fetched = job.inputs().join(name);
        fs::create_dir_all(context.outputs())
            .and_then(|()| fs::create_dir_all(&fetched))
            .and_then(|()| fs::rename(&fetched, context.inputs()))
            .map_err(disk)?;
        Ok(Self {
            name,
            benchmark: for_one_turn(benchmark.clone()),
            context,
            needs_broker: true,
        })
    }

    /// A run that checks the side, fills the caches, and delivers its outputs.
    fn trial(&mut self, record: &mut Record) -> Result<Vec<Measurement>, Failure> {
        let context = &self.context;
        let outcome = match &self.benchmark {
            Benchmark::Model(spec) => spec.run(context).and_then(Step::into_outcome),
            Benchmark::Rollout(spec) => spec.run(context).and_then(Step::into_outcome),
            Benchmark::Tool(spec) => {
                tool::run(spec, context, &mut self.needs_broker).and_then(Step::into_outcome)
            }
        };
        fs::rename(context.outputs(), record.context.outputs().join(self.name)).map_err(disk)?;
        let result = self.result_of(outcome)?;
        for warning in result.warnings {
            record.warn(self.about(&warning));
        }
        Ok(result.measurements)
    }

    fn turn(&mut self) -> Result<Vec<Measurement>, Failure> {
        let context = &self.context;
        fs::create_dir(context.outputs()).map_err(disk)?;
        let outcome = match &self.benchmark {
            Benchmark::Model(spec) => model::time(spec, context).and_then(Step::into_outcome),
            Benchmark::Rollout(spec) => spec.run(context).and_then(Step::into_outcome),
            Benchmark::Tool(spec) => {
                tool::run(spec, context, &mut self.needs_broker).and_then(Step::into_outcome)
            }
        };
        remove_tree(&context.outputs()).map_err(disk)?;
        Ok(self.result_of(outcome)?.measurements)
    }

    fn result_of(
        &self,
        outcome: Result<kiln_proto::v1::Outcome, Failure>,
    ) -> Result<kiln_proto::v1::JobResult, Failure> {
        let outcome = outcome.unwrap_or_else(Failure::into);
        let Some(failure) = outcome.failure else {
            return Ok(outcome.result.unwrap_or_default());
        };
        let class = match failure.class() {
            // That has the exit status of an undecided pair, which a gate may let through.
            FailureClass::BadInput => FailureClass::Deterministic,
            class => class,
        };
        Err(Failure::new(class, self.about(&failure.message)))
    }

    fn about(&self, text: &str) -> String {
        format!("side {}: {text}", self.name.to_uppercase())
    }
}

fn for_one_turn(mut benchmark: Benchmark) -> Benchmark {
    match &mut benchmark {
        // Its simulator runs once.
        Benchmark::Model(spec) if spec.backend() == Backend::Pim => {}
        Benchmark::Model(spec) => {
            spec.repeats = spec.repeats.max(1);
            spec.round_time.get_or_insert(time::to_wire(ROUND_TIME));
        }
        Benchmark::Rollout(spec) => spec.repeats = spec.repeats.max(1),
        Benchmark::Tool(spec) => {
            spec.repeats = spec.repeats.max(1);
            spec.warmup.get_or_insert(0);
            if spec.benchmark.is_empty() {
                spec.benchmark.clone_from(&spec.tool);
            }
        }
    }
    benchmark
}
