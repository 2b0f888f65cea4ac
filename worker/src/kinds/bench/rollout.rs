//! The `rollout` runner.

use std::path::{Path, PathBuf};

use kiln_bench::process::Task;
use kiln_bench::rollout::{self, Settings, Timings};
use kiln_proto::v1::{Failure, FailureClass, Outcome, RolloutEngine, RolloutSpec, Solver};
use kiln_proto::{MJX, MUJOCO};
use serde_json::json;

use super::engine::{Engine, require};
use super::{Better, Record};
use crate::child::Context;
use crate::machine;

const TEST_DATA: &str = "mujoco/mjx/test_data";

pub fn run(spec: &RolloutSpec, context: &Context) -> Result<Outcome, Failure> {
    let spec = &spec.spelled_out();
    let native = spec.engine() == RolloutEngine::Native;
    let (mut record, settings) = (Record::new(context), settings(spec));
    let tool = require(context, if native { MUJOCO } else { MJX })?;
    let engine = match native {
        true => Engine::own(context)?.using(tool),
        false => Engine::mjx(context, tool)?,
    };
    if native && spec.unroll != 1 {
        record.warn("unroll has no effect on the native engine".into());
    }
    let folder = model_folder(spec, context)?;
    let task = Task::Rollout(rollout::Task {
        library: tool.path.clone().into(),
        model: folder.join(&spec.mjcf),
        settings,
        out: context.outputs(),
    });
    let finished = engine
        .reading(folder)
        .writing(&context.outputs())
        .run(&task, &mut record)?;
    let timings: Timings = finished.report;
    let (figures, diverged) = (timings.figures(&settings), timings.diverged_rollouts.len());
    let failure = judge_divergence(spec, diverged, &mut record);

    let benchmark = name(spec, &settings);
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
    let about = json!({
        "benchmark": benchmark,
        "mjcf": spec.mjcf,
        "engine": spec.engine().to_string(),
        "threads": native.then_some(settings.threads),
        "diverged": diverged,
        "peak_memory_bytes": finished.peak_memory_bytes,
    });
    Ok(Outcome {
        result: Some(record.finish([json!(settings), json!(timings), json!(figures), about])),
        failure,
        fan_out: None,
    })
}

/// A rollout that has diverged no longer does the model's work, so many of them spoil the figures.
fn judge_divergence(spec: &RolloutSpec, diverged: usize, record: &mut Record) -> Option<Failure> {
    let fate = match spec.engine() {
        RolloutEngine::Mjx => "their states are no longer finite",
        _ => "MuJoCo reset them",
    };
    let (all, limit) = (spec.batch_size, spec.divergence_limit());
    let finding = format!("{diverged} of {all} rollouts diverged, and {fate}");
    let advice = "try --solver newton, more --iterations or a shorter timestep";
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
            Solver::Newton => rollout::Solver::Newton,
            Solver::Cg | Solver::Unspecified => rollout::Solver::Cg,
        },
        iterations: spec.iterations,
        ls_iterations: spec.ls_iterations,
        threads: if spec.threads == 0 {
            machine::cores()
        } else {
            spec.threads
        },
        warmup: spec.warmup(),
        repeats: spec.repeats,
    }
}

fn name(spec: &RolloutSpec, settings: &Settings) -> String {
    let engine = match spec.engine() {
        RolloutEngine::Mjx => format!("mjx unroll={}", spec.unroll),
        _ => format!("native threads={}", settings.threads),
    };
    format!(
        "rollout {} {engine} batch={}x{} {}={}/{}",
        spec.mjcf,
        spec.batch_size,
        spec.nstep,
        spec.solver(),
        spec.iterations,
        spec.ls_iterations
    )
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
