//! A batch of MuJoCo rollouts, on the native library or, through [`MJX_SCRIPT`], under JAX.

mod controls;
mod layout;
mod mujoco;
mod native;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Spread;
pub use controls::{Controls, Table};
pub use native::run;

/// A Python program that serves a rollout task, as [`crate::process::serve`] does.
pub const MJX_SCRIPT: &str = include_str!("rollout/mjx.py");

#[derive(Debug, Serialize, Deserialize)]
pub struct Task {
    /// libmujoco, for the native engine.
    pub library: PathBuf,
    /// MJCF, URDF or, if it ends in `.mjb`, a compiled model.
    pub model: PathBuf,
    pub settings: Settings,
    /// The name or the number of the one to start from.
    pub keyframe: Option<String>,
    pub controls: Controls,
    /// Receives `initial_states.npy` and `final_states.npy`: a row of time, qpos and qvel for
    /// each rollout. Also `controls.npy`, if those are seeded.
    pub out: PathBuf,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub nstep: u32,
    pub batch_size: u32,
    pub unroll: u32,
    /// Each of these three is the model's own if it is not given.
    pub solver: Option<Solver>,
    pub iterations: Option<NonZeroU32>,
    pub ls_iterations: Option<NonZeroU32>,
    pub seed: u32,
    pub threads: u32,
    pub warmup: u32,
    pub repeats: u32,
}

/// Numbered as `mjtSolver` is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Solver {
    Cg = 1,
    Newton = 2,
}

/// What an engine measured.
#[derive(Debug, Serialize, Deserialize)]
pub struct Timings {
    pub versions: BTreeMap<String, String>,
    /// Those that JAX used.
    pub devices: Vec<String>,
    pub timestep: f64,
    /// The one that ran, as the next two did.
    pub solver: String,
    pub iterations: u32,
    pub ls_iterations: u32,
    /// Reading and compiling the model's files.
    pub load_seconds: f64,
    pub jit_seconds: Option<f64>,
    /// The size of the program that JAX compiled, which grows with `unroll`.
    pub jit_program_lines: Option<u64>,
    /// Of each timed pass over the batch.
    pub run_seconds: Vec<f64>,
    /// Rows of the state files.
    pub diverged_rollouts: Vec<u32>,
}

/// testspeed's five figures, from the median pass.
#[derive(Debug, Serialize)]
pub struct Figures {
    /// The native engine has no JIT, so there this is the time to compile the model.
    pub jit_seconds: f64,
    pub simulation_seconds: f64,
    pub steps_per_second: f64,
    pub realtime_factor: f64,
    pub microseconds_per_step: f64,
    pub steps_per_second_spread: Spread,
}

impl Timings {
    pub fn figures(&self, settings: &Settings) -> Figures {
        let steps = f64::from(settings.nstep) * f64::from(settings.batch_size);
        let seconds = Spread::of(self.run_seconds.clone()).median;
        let rates = self.run_seconds.iter().map(|seconds| steps / seconds);
        Figures {
            jit_seconds: self.jit_seconds.unwrap_or(self.load_seconds),
            simulation_seconds: seconds,
            steps_per_second: steps / seconds,
            realtime_factor: steps * self.timestep / seconds,
            microseconds_per_step: 1e6 * seconds / steps,
            steps_per_second_spread: Spread::of(rates.collect()),
        }
    }
}
