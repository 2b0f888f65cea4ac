//! The `tool` runner: a registered program, confined to a fresh copy of the job's inputs.

mod environment;
mod files;
mod outputs;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use kiln_bench::Spread;
use kiln_bench::metrics::{Declaration, Metrics};
use kiln_proto::Spec;
use kiln_proto::kinds::tool::{Figure, Summary};
use kiln_proto::v1::{Failure, FailureClass, LogLevel, ToolSpec};

use crate::benchmark::engine::{folder, require};
use crate::benchmark::program::Program;
use crate::benchmark::record::{Record, quartiles};
use crate::benchmark::series::Subject;
use crate::confine::{self, Broker, Confinement};
use crate::context::Context;
use crate::failures::disk;
use crate::folders::remove_tree;
use crate::runner::{Runner, Step};
use crate::tools::Tool;
use environment::Home;

const WALL_TIME: &str = "wall_time";
const DENIALS_NAMED: usize = 8;
const REPEATS_AFTER_INTERRUPTION: u32 = 2;

impl Runner for ToolSpec {
    const ENGINE_VERSION: &'static str = kiln_bench::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        run(self, context, &mut true)
    }
}

/// The broker slows every call that names a file, so a benchmark keeps it only if its first run
/// needs it. `needs_broker` starts as true, and then says what has been found.
pub(super) fn run(
    spec: &ToolSpec,
    context: &Context,
    needs_broker: &mut bool,
) -> Result<Step<Summary>, Failure> {
    let (name, tools) = (&spec.tool, &context.toolbox.tools);
    if !tools.get(name).is_some_and(|tool| tool.registered) {
        let problem = format!(
            "{name} is not a program that the worker's operator has registered with --tools"
        );
        return Err(Failure::new(FailureClass::BadInput, problem));
    }
    if !spec.env.is_empty() && confine::support().is_err() {
        let problem = "--env could make the program run a job's own code, and this worker cannot confine that; leave it out";
        return Err(Failure::new(FailureClass::BadInput, problem));
    }
    let tool = require(context, name)?;
    let (usual_warmup, usual_repeats) = if spec.is_benchmark() { (1, 5) } else { (0, 1) };
    let warmup = spec.warmup.unwrap_or(usual_warmup);
    let count = warmup
        + if spec.repeats == 0 {
            usual_repeats
        } else {
            spec.repeats
        };
    let mut runs = Runs {
        spec,
        tool,
        context,
        seconds: Vec::new(),
        metrics: Metrics::default(),
        needs_broker,
        denied: Vec::new(),
    };
    let failure = (0..count).find_map(|run| {
        context.progress("run", run.into(), count.into());
        let failure = runs.once(run >= warmup, run + 1 == count).err()?;
        Some(with_denials(failure, &runs.denied))
    });

    let mut record = Record::new(context, Subject::of_command(spec));
    let mut figures = BTreeMap::new();
    let mut keep = |name: &str, declaration: &Declaration, samples: &[f64]| {
        if spec.is_benchmark() && failure.is_none() {
            record.measure_declared(&spec.benchmark, name, declaration, samples);
        }
        let figure = Figure {
            values: quartiles(Spread::of(samples.to_vec())),
            unit: declaration.unit.clone(),
        };
        figures.insert(name.to_owned(), figure);
    };
    if !runs.seconds.is_empty() && !runs.metrics.figures.contains_key(WALL_TIME) {
        let time = Declaration {
            unit: "s".into(),
            ..Declaration::default()
        };
        keep(WALL_TIME, &time, &runs.seconds);
    }
    for (name, figure) in &runs.metrics.figures {
        keep(name, &figure.declaration, &figure.samples);
    }
    let summary = Summary {
        tool: spec.tool.clone(),
        benchmark: spec.is_benchmark().then(|| record.series(&spec.benchmark)),
        versions: [(spec.tool.clone(), tool.full_version())].into(),
        figures,
        metrics: runs.metrics.reported,
        machine: record.machine(),
    };
    Ok(record.finish(summary, failure))
}

struct Runs<'a> {
    spec: &'a ToolSpec,
    tool: &'a Tool,
    context: &'a Context,
    seconds: Vec<f64>,
    metrics: Metrics,
    needs_broker: &'a mut bool,
    /// The paths that the last run with a broker was denied.
    denied: Vec<String>,
}

impl Runs<'_> {
    fn once(&mut self, counts: bool, last: bool) -> Result<(), Failure> {
        let (spec, outputs) = (self.spec, self.context.outputs());
        let mut repeats = 0..REPEATS_AFTER_INTERRUPTION;
        let (work, ran) = loop {
            remove_tree(&folder(self.context, "run")?).map_err(disk)?;
            let work = folder(self.context, "run/work")?;
            files::lay_out(spec, &self.context.inputs(), &work).map_err(disk)?;
            let had_broker = *self.needs_broker;
            match self.execute(&work) {
                Err(failure)
                    if had_broker && is_interruption(&failure) && repeats.next().is_some() =>
                {
                    let note = "a signal interrupted a call that waited for the broker, so the tool starts again";
                    self.context.log(LogLevel::Warning, note.into());
                }
                ran => break (work, ran),
            }
        };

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
        Ok(())
    }

    /// Returns the seconds that it took.
    fn execute(&mut self, work: &Path) -> Result<f64, Failure> {
        let (spec, toolbox) = (self.spec, &self.context.toolbox);
        let home = Home::make_in(&folder(self.context, "run")?).map_err(disk)?;
        let shared_memory = folder(self.context, "run/shm")?;
        let broker =
            (*self.needs_broker).then(|| Broker::new(&shared_memory, toolbox.gpus.is_some()));
        let broker = broker.transpose().map_err(disk)?;
        let confinement = environment::confinement(self.tool, toolbox)
            .writing(work)
            .writing(&home.folder)
            .served_by(broker.clone());
        let mut command = Command::new(&self.tool.path);
        command
            .args(&spec.args)
            .current_dir(work)
            .stdin(Stdio::null());
        command
            .envs(environment::variables(self.tool, toolbox, &home))
            .envs(&spec.env);

        let start = Instant::now();
        let ran = Program::start(&spec.tool, &mut command, &confinement).and_then(|mut program| {
            let status = program.wait()?;
            let seconds = start.elapsed().as_secs_f64();
            program.finish_log();
            status
                .success()
                .then_some(seconds)
                .ok_or_else(|| program.failure(status))
        });
        let Some(broker) = broker else { return ran };
        let is_harmful = spec.is_benchmark() || ran.as_ref().is_err_and(is_interruption);
        *self.needs_broker = broker.was_needed() || !is_harmful;
        self.denied = broker.denied(&confinement);
        ran
    }
}

/// Until the broker has taken a call, a signal whose handler lacks `SA_RESTART` ends it with `EINTR`.
/// Programs do not expect that of `mkdir` or `unlink`.
fn is_interruption(failure: &Failure) -> bool {
    failure.message.contains("Interrupted system call")
}

fn with_denials(failure: Failure, denied: &[String]) -> Failure {
    if denied.is_empty() {
        return failure;
    }
    let mut named = denied[..denied.len().min(DENIALS_NAMED)].join(", ");
    if denied.len() > DENIALS_NAMED {
        named += &format!(" and {} more", denied.len() - DENIALS_NAMED);
    }
    let advice =
        "it may write only in its own folders, and the worker's --tool-reads opens others to read";
    let message = format!("{}\nit was denied {named}; {advice}", failure.message);
    Failure::new(failure.class(), message)
}
