//! The `tool` runner: a registered program, confined to a fresh copy of the job's inputs.

mod files;
mod outputs;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use kiln_bench::Spread;
use kiln_bench::metrics::Metrics;
use kiln_proto::v1::{Failure, FailureClass, Outcome, ToolSpec};
use serde_json::{Map, json};

use super::bench::engine::{folder, require};
use super::bench::program::{Program, with_machine_facts};
use super::bench::{Better, Record};
use super::storage;
use crate::child::Context;
use crate::confine::Confinement;
use crate::folders::remove_tree;
use crate::tools::Tool;

const WALL_TIME: &str = "wall_time";

pub fn run(spec: &ToolSpec, context: &Context) -> Result<Outcome, Failure> {
    let (name, tools) = (&spec.tool, &context.toolbox.tools);
    if !tools.get(name).is_some_and(|tool| tool.registered) {
        let problem = format!(
            "{name} is not a program that the worker's operator has registered with --tools"
        );
        return Err(Failure::new(FailureClass::BadInput, problem));
    }
    let tool = require(context, name)?;
    let (usual_warmup, usual_repeats) = if spec.is_benchmark() { (1, 5) } else { (0, 1) };
    let warmup = spec.warmup.unwrap_or(usual_warmup);
    let runs = warmup
        + if spec.repeats == 0 {
            usual_repeats
        } else {
            spec.repeats
        };
    let mut runner = Runner {
        spec,
        tool,
        context,
        seconds: Vec::new(),
        metrics: Metrics::default(),
    };
    let failure = (0..runs).find_map(|run| {
        context.progress("run", run.into(), runs.into());
        runner.once(run >= warmup, run + 1 == runs).err()
    });

    let mut record = Record::new(context);
    let mut figures = Map::new();
    let mut keep = |name: &str, unit: &str, better, samples: &[f64]| {
        if spec.is_benchmark() && failure.is_none() {
            record.measure(&spec.benchmark, [name, unit], better, samples);
        }
        let mut figure = json!(Spread::of(samples.to_vec()));
        figure["unit"] = unit.into();
        figures.insert(name.to_owned(), figure);
    };
    if !runner.seconds.is_empty() && !runner.metrics.figures.contains_key(WALL_TIME) {
        keep(WALL_TIME, "s", Better::Lower, &runner.seconds);
    }
    for (name, figure) in &runner.metrics.figures {
        let better = if figure.higher_is_better {
            Better::Higher
        } else {
            Better::Lower
        };
        keep(name, &figure.unit, better, &figure.samples);
    }
    let summary = json!({
        "tool": spec.tool,
        "benchmark": spec.is_benchmark().then_some(&spec.benchmark),
        "versions": { &spec.tool: tool.full_version() },
        "figures": figures,
        "metrics": runner.metrics.reported,
    });
    Ok(Outcome {
        result: Some(record.finish([summary])),
        failure,
        fan_out: None,
    })
}

struct Runner<'a> {
    spec: &'a ToolSpec,
    tool: &'a Tool,
    context: &'a Context,
    seconds: Vec<f64>,
    metrics: Metrics,
}

impl Runner<'_> {
    fn once(&mut self, counts: bool, last: bool) -> Result<(), Failure> {
        let (spec, outputs) = (self.spec, self.context.outputs());
        let (work, home) = (
            folder(self.context, "run/work")?,
            folder(self.context, "run/home")?,
        );
        files::lay_out(spec, &self.context.inputs(), &work).map_err(storage)?;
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
            read.and_then(|bytes| self.metrics.add(&bytes))
                .map_err(|problem| {
                    Failure::new(
                        FailureClass::Deterministic,
                        format!("{}: {problem}", spec.metrics),
                    )
                })?;
        }
        match last {
            true => Ok(()),
            false => remove_tree(&work).and(remove_tree(&home)).map_err(storage),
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
