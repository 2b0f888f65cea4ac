//! The `tool` runner: a registered program, confined to a fresh copy of the job's inputs.

mod files;
mod outputs;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use kiln_bench::Spread;
use kiln_bench::metrics::Metrics;
use kiln_proto::Spec;
use kiln_proto::kinds::tool::{Figure, Summary};
use kiln_proto::v1::{Failure, FailureClass, ToolSpec};

use crate::benchmark::engine::{folder, require};
use crate::benchmark::program::{Program, with_machine_facts};
use crate::benchmark::record::{Better, Record, quartiles};
use crate::benchmark::series::Subject;
use crate::confine::Confinement;
use crate::context::Context;
use crate::failures::disk;
use crate::folders::remove_tree;
use crate::runner::{Runner, Step};
use crate::tools::Tool;

const WALL_TIME: &str = "wall_time";

impl Runner for ToolSpec {
    const ENGINE_VERSION: &'static str = kiln_bench::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let (name, tools) = (&self.tool, &context.toolbox.tools);
        if !tools.get(name).is_some_and(|tool| tool.registered) {
            let problem = format!(
                "{name} is not a program that the worker's operator has registered with --tools"
            );
            return Err(Failure::new(FailureClass::BadInput, problem));
        }
        let tool = require(context, name)?;
        let (usual_warmup, usual_repeats) = if self.is_benchmark() { (1, 5) } else { (0, 1) };
        let warmup = self.warmup.unwrap_or(usual_warmup);
        let count = warmup
            + if self.repeats == 0 {
                usual_repeats
            } else {
                self.repeats
            };
        let mut runs = Runs {
            spec: self,
            tool,
            context,
            seconds: Vec::new(),
            metrics: Metrics::default(),
        };
        let failure = (0..count).find_map(|run| {
            context.progress("run", run.into(), count.into());
            runs.once(run >= warmup, run + 1 == count).err()
        });

        let mut record = Record::new(context, Subject::of_command(self));
        let mut figures = BTreeMap::new();
        let mut keep = |name: &str, unit: &str, better, samples: &[f64]| {
            if self.is_benchmark() && failure.is_none() {
                record.measure(&self.benchmark, [name, unit], better, samples);
            }
            let figure = Figure {
                values: quartiles(Spread::of(samples.to_vec())),
                unit: unit.to_owned(),
            };
            figures.insert(name.to_owned(), figure);
        };
        if !runs.seconds.is_empty() && !runs.metrics.figures.contains_key(WALL_TIME) {
            keep(WALL_TIME, "s", Better::Lower, &runs.seconds);
        }
        for (name, figure) in &runs.metrics.figures {
            let better = if figure.higher_is_better {
                Better::Higher
            } else {
                Better::Lower
            };
            keep(name, &figure.unit, better, &figure.samples);
        }
        let summary = Summary {
            tool: self.tool.clone(),
            benchmark: self.is_benchmark().then(|| record.series(&self.benchmark)),
            versions: [(self.tool.clone(), tool.full_version())].into(),
            figures,
            metrics: runs.metrics.reported,
            machine: record.machine(),
        };
        Ok(record.finish(summary, failure))
    }
}

struct Runs<'a> {
    spec: &'a ToolSpec,
    tool: &'a Tool,
    context: &'a Context,
    seconds: Vec<f64>,
    metrics: Metrics,
}

impl Runs<'_> {
    fn once(&mut self, counts: bool, last: bool) -> Result<(), Failure> {
        let (spec, outputs) = (self.spec, self.context.outputs());
        let (work, home) = (
            folder(self.context, "run/work")?,
            folder(self.context, "run/home")?,
        );
        files::lay_out(spec, &self.context.inputs(), &work).map_err(disk)?;
        let ran = self.execute(&work, &home);

        // The program may have left links, or a process that makes some, so this is confined too.
        let collector = Confinement::new(&self.context.toolbox)
            .writing(&work)
            .writing(&outputs);
        // What a failed run has written helps to find out why.
        let collected = match last || ran.is_err() {
            true => collector.run(|| outputs::collect(spec, &work, &outputs))?,
            false => Ok(()),
        };
        let seconds = ran?;
        collected?;
        if counts {
            self.seconds.push(seconds);
        }
        if counts && !spec.metrics.is_empty() {
            let read = collector.run(|| files::read_metrics(&work.join(&spec.metrics)))?;
            let failure = |problem: &dyn Display| {
                Failure::new(
                    FailureClass::Deterministic,
                    format!("{}: {problem}", spec.metrics),
                )
            };
            let bytes = read.map_err(|problem| failure(&problem))?;
            self.metrics
                .add(&bytes)
                .map_err(|problem| failure(&problem))?;
        }
        match last {
            true => Ok(()),
            false => remove_tree(&work).and(remove_tree(&home)).map_err(disk),
        }
    }

    /// Returns the seconds that it took.
    fn execute(&self, work: &Path, home: &Path) -> Result<f64, Failure> {
        let confinement = with_machine_facts(Confinement::new(&self.context.toolbox))
            .running(self.tool)
            .writing(work)
            .writing(home);
        let mut command = Command::new(&self.tool.path);
        command
            .args(&self.spec.args)
            .current_dir(work)
            .stdin(Stdio::null());
        command.env("HOME", home).env("TMPDIR", home);
        let start = Instant::now();
        let mut program = Program::start(&self.spec.tool, &mut command, &confinement)?;
        match program.wait()? {
            status if status.success() => {
                let seconds = start.elapsed().as_secs_f64();
                program.finish_log();
                Ok(seconds)
            }
            status => Err(program.failure(status)),
        }
    }
}
