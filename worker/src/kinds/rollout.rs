//! The `rollout` runner.

mod absolute_paths;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use kiln_bench::process::Task;
use kiln_bench::rollout::{self, Controls, Settings, Timings};
use kiln_proto::benchmark::{MJX, MUJOCO};
use kiln_proto::kinds::rollout::Summary;
use kiln_proto::v1::{Failure, FailureClass, RolloutEngine, RolloutSpec, Solver, rollout_spec};

use crate::benchmark::engine::{self, Engine, require};
use crate::benchmark::record::{Better, Record, quartiles};
use crate::benchmark::series::Subject;
use crate::context::Context;
use crate::failures::disk;
use crate::machine;
use crate::runner::{Runner, Step};

const TEST_DATA: &str = "mujoco/mjx/test_data";
/// In the scratch space.
const CONTROLS: &str = "controls";

impl Runner for RolloutSpec {
    const ENGINE_VERSION: &'static str = kiln_bench::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let spec = &self.spelled_out();
        let native = spec.engine() == RolloutEngine::Native;
        let mut record = Record::new(context, Subject::of_inputs(spec, &spec.folder));
        let settings = settings(spec);
        let tool = require(context, if native { MUJOCO } else { MJX })?;
        let engine = match native {
            true => Engine::own(context)?.using(tool),
            false => Engine::mjx(context, tool)?,
        };
        if native && spec.unroll != 1 {
            record.warn("unroll has no effect on the native engine".into());
        }
        let folder = model_folder(spec, context)?;
        absolute_paths::redirect(spec, &context.inputs()).map_err(disk)?;
        let controls = controls(spec, &settings, context)?;
        let task = Task::Rollout(rollout::Task {
            library: tool.path.clone().into(),
            model: folder.join(&spec.mjcf),
            settings,
            keyframe: Some(spec.keyframe.clone()).filter(|given| !given.is_empty()),
            controls,
            out: context.outputs(),
        });
        let finished = engine
            .reading(folder)
            .reading(engine::folder(context, CONTROLS)?)
            .writing(&context.outputs())
            .run(&task, &mut record)?;
        let timings: Timings = finished.report;
        let (figures, diverged) = (timings.figures(&settings), timings.diverged_rollouts.len());
        let failure = judge_divergence(spec, diverged, &mut record);

        record.engine = match native {
            true => format!("native threads={}", settings.threads),
            false => format!("mjx unroll={}", spec.unroll),
        };
        let benchmark = name(spec, &record.engine);
        if let Some(device) = timings.devices.first() {
            record.machine_class += &format!(", {} x {device}", timings.devices.len());
        }
        if failure.is_none() {
            let (rates, jit) = (
                &figures.steps_per_second_spread.samples,
                figures.jit_seconds,
            );
            record.measure(
                &benchmark,
                ["steps_per_second", "steps/s"],
                Better::Higher,
                rates,
            );
            record.measure(&benchmark, ["jit_time", "s"], Better::Lower, &[jit]);
        }
        let summary = Summary {
            benchmark: record.series(&benchmark),
            mjcf: spec.mjcf.clone(),
            engine: spec.engine().to_string(),
            nstep: settings.nstep,
            batch_size: settings.batch_size,
            unroll: settings.unroll,
            solver: timings.solver,
            iterations: timings.iterations,
            ls_iterations: timings.ls_iterations,
            keyframe: Some(spec.keyframe.clone()).filter(|given| !given.is_empty()),
            controls: controls_name(spec),
            threads: native.then_some(settings.threads),
            warmup: settings.warmup,
            repeats: settings.repeats,
            versions: timings.versions,
            devices: timings.devices,
            timestep: timings.timestep,
            load_seconds: timings.load_seconds,
            jit_program_lines: timings.jit_program_lines,
            run_seconds: timings.run_seconds,
            diverged,
            diverged_rollouts: timings.diverged_rollouts,
            jit_seconds: figures.jit_seconds,
            simulation_seconds: figures.simulation_seconds,
            steps_per_second: figures.steps_per_second,
            realtime_factor: figures.realtime_factor,
            microseconds_per_step: figures.microseconds_per_step,
            steps_per_second_spread: quartiles(figures.steps_per_second_spread),
            peak_memory_bytes: finished.peak_memory_bytes,
            machine: record.machine(),
        };
        Ok(record.finish(summary, failure))
    }
}

/// A rollout that has diverged no longer does the model's work, so many of them spoil the figures.
fn judge_divergence(spec: &RolloutSpec, diverged: usize, record: &mut Record) -> Option<Failure> {
    let fate = match spec.engine() {
        RolloutEngine::Mjx => "their states are no longer finite",
        _ => "MuJoCo reset them",
    };
    let (all, limit) = (spec.batch_size, spec.divergence_limit());
    let finding = format!("{diverged} of {all} rollouts diverged, and {fate}");
    let advice = "try --solver model or newton, more --iterations or a shorter timestep";
    if diverged as f64 / f64::from(all) > limit {
        let problem = format!(
            "{finding}. That is over the share of {limit} that --max_diverged allows, so the timings do not count; {advice}"
        );
        return Some(Failure::new(FailureClass::Deterministic, problem));
    }
    if diverged > 0 {
        record.warn(format!("{finding}; {advice}"));
    }
    None
}

fn settings(spec: &RolloutSpec) -> Settings {
    Settings {
        nstep: spec.nstep,
        batch_size: spec.batch_size,
        unroll: spec.unroll,
        solver: match spec.solver() {
            Solver::Model => None,
            Solver::Newton => Some(rollout::Solver::Newton),
            Solver::Cg | Solver::Unspecified => Some(rollout::Solver::Cg),
        },
        iterations: NonZeroU32::new(spec.iterations),
        ls_iterations: NonZeroU32::new(spec.ls_iterations),
        seed: spec.seed,
        threads: if spec.threads == 0 {
            machine::cores()
        } else {
            spec.threads
        },
        warmup: spec.warmup(),
        repeats: spec.repeats,
    }
}

/// Given ones are checked here, and reach either engine in one plain form.
fn controls(
    spec: &RolloutSpec,
    settings: &Settings,
    context: &Context,
) -> Result<Controls, Failure> {
    let Some(input) = spec.controls_input()? else {
        return Ok(if spec.has_seeded_controls() {
            Controls::Seeded
        } else {
            Controls::Held
        });
    };
    let plain = engine::folder(context, CONTROLS)?.join("plain.npy");
    let saved = rollout::Table::read(&context.inputs().join(input.path), settings)
        .and_then(|table| Ok(table.save(&plain)?));
    saved.map_err(|error| {
        let failure = engine::failure(error);
        let name = controls_name(spec).unwrap_or_default();
        Failure::new(failure.class(), format!("{name}: {}", failure.message))
    })?;
    Ok(Controls::Given(plain))
}

fn controls_name(spec: &RolloutSpec) -> Option<String> {
    match spec.controls.as_ref()? {
        rollout_spec::Controls::ControlsFile(file) => Some(file.name.clone()),
        rollout_spec::Controls::SeededControls(seeded) => seeded.then(|| "seeded".into()),
    }
}

fn name(spec: &RolloutSpec, engine: &str) -> String {
    let [iterations, ls_iterations] = [spec.iterations, spec.ls_iterations]
        .map(|count| NonZeroU32::new(count).map_or("own".into(), |count| count.to_string()));
    let mut name = format!(
        "rollout {} {engine} batch={}x{} {}={iterations}/{ls_iterations}",
        spec.mjcf,
        spec.batch_size,
        spec.nstep,
        spec.solver(),
    );
    name.extend((!spec.keyframe.is_empty()).then(|| format!(" keyframe={}", spec.keyframe)));
    name.extend(controls_name(spec).map(|controls| format!(" controls={controls}")));
    name.extend((spec.seed != 0).then(|| format!(" seed={}", spec.seed)));
    name
}

fn model_folder(spec: &RolloutSpec, context: &Context) -> Result<PathBuf, Failure> {
    if !spec.files.is_empty() {
        return Ok(context.inputs());
    }
    let packages = require(context, MJX)?.libraries.iter();
    let mut folders = packages.map(|folder| Path::new(folder).join(TEST_DATA));
    folders
        .find(|folder| folder.join(&spec.mjcf).is_file())
        .ok_or_else(|| {
            let problem =
                "there is no such file, either where the job was submitted or in MJX's test data";
            Failure::new(
                FailureClass::BadInput,
                format!("{}: {problem}; check the path", spec.mjcf),
            )
        })
}
