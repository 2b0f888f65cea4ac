//! The `rollout` kind.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::benchmark::{MJX, MUJOCO, Machine, Quartiles, check_repeats};
use crate::v1::rollout_spec::Controls;
use crate::v1::{RolloutEngine, RolloutSpec, Solver};
use crate::validate::{self, at_most, ensure};
use crate::{Input, Invalid, Spec};

/// Well above the 4% or so of the humanoid's rollouts that diverge with testspeed's defaults.
const USUAL_MAX_DIVERGED: f64 = 0.25;

/// Among a job's files, the folder that stands for the root of the submitter's machine.
pub const ABSOLUTE_FOLDER: &str = ".absolute";
/// The attributes of MJCF that name a folder. Those that name a file start with `file`.
pub const FOLDER_ATTRIBUTES: [&str; 3] = ["meshdir", "texturedir", "assetdir"];

pub fn names_a_path(attribute: &str) -> bool {
    attribute.starts_with("file") || FOLDER_ATTRIBUTES.contains(&attribute)
}

impl RolloutSpec {
    /// The place of the given controls among the job's inputs.
    pub fn controls_input(&self) -> Result<Option<Input>, Invalid> {
        match &self.controls {
            Some(Controls::ControlsFile(file)) => {
                Input::in_folder(".controls", Some(file)).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub fn has_seeded_controls(&self) -> bool {
        self.controls == Some(Controls::SeededControls(true))
    }

    /// The largest share of the rollouts that may diverge.
    pub fn divergence_limit(&self) -> f64 {
        self.max_diverged.unwrap_or(USUAL_MAX_DIVERGED)
    }

    /// With its defaults filled in, except those that depend on the worker or the model.
    pub fn spelled_out(&self) -> Self {
        let or = |given, usual| if given == 0 { usual } else { given };
        let overrides = |count| {
            if self.solver() == Solver::Model {
                0
            } else {
                count
            }
        };
        Self {
            engine: self.engine.max(RolloutEngine::Native.into()),
            solver: self.solver.max(Solver::Cg.into()),
            nstep: or(self.nstep, 1000),
            batch_size: or(self.batch_size, 1024),
            unroll: or(self.unroll, 1),
            iterations: or(self.iterations, overrides(1)),
            ls_iterations: or(self.ls_iterations, overrides(4)),
            warmup: self.warmup.or(Some(1)),
            repeats: or(self.repeats, 5),
            ..self.clone()
        }
    }
}

impl Spec for RolloutSpec {
    type Summary = Summary;

    const CONFINED: bool = true;
    const MEASURES: bool = true;

    /// Timings are never cached.
    fn is_cacheable(&self) -> bool {
        false
    }

    fn outputs(&self) -> Vec<&str> {
        vec!["initial_states.npy", "final_states.npy", "controls.npy"]
    }

    fn tools(&self) -> Vec<&str> {
        match (self.engine(), self.files.is_empty()) {
            (RolloutEngine::Mjx, _) => vec![MJX],
            (_, true) => vec![MUJOCO, MJX],
            (_, false) => vec![MUJOCO],
        }
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let mut inputs = Input::by_name("files", &self.files)?;
        inputs.extend(self.controls_input()?);
        Input::check_places("files", &inputs).map(|()| inputs)
    }

    fn validate(&self) -> Result<(), Invalid> {
        validate::relative_path("mjcf", &self.mjcf)?;
        self.inputs()?;
        let sent = self.files.is_empty() || self.files.iter().any(|file| file.name == self.mjcf);
        ensure(sent, "mjcf", "must be the name of one of the files")?;
        ensure(
            RolloutEngine::try_from(self.engine).is_ok(),
            "engine",
            "must be native or mjx",
        )?;
        ensure(
            Solver::try_from(self.solver).is_ok(),
            "solver",
            "must be cg, newton or model",
        )?;
        validate::text("keyframe", &self.keyframe)?;
        let mjx = self.engine() == RolloutEngine::Mjx;
        ensure(
            !mjx || self.threads == 0,
            "threads",
            "is for the native engine; leave it out",
        )?;
        ensure(
            (0.0..=1.0).contains(&self.divergence_limit()),
            "max_diverged",
            "must be from 0 to 1",
        )?;
        let limits = [
            ("nstep", self.nstep, 100_000_000),
            ("batch_size", self.batch_size, 1 << 20),
            ("unroll", self.unroll, 1000),
            ("iterations", self.iterations, 1_000_000),
            ("ls_iterations", self.ls_iterations, 1_000_000),
            ("threads", self.threads, 1024),
        ];
        limits
            .into_iter()
            .try_for_each(|(field, value, limit)| at_most(field, value.into(), limit))?;
        check_repeats(self.warmup, self.repeats)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The name of its series in the history.
    pub benchmark: String,
    pub mjcf: String,
    pub engine: String,
    pub nstep: u32,
    pub batch_size: u32,
    pub unroll: u32,
    /// The one that ran, as the next two did.
    pub solver: String,
    pub iterations: u32,
    pub ls_iterations: u32,
    #[serde(default)]
    pub keyframe: Option<String>,
    /// `seeded`, or the name of their file.
    #[serde(default)]
    pub controls: Option<String>,
    /// Of the native engine.
    pub threads: Option<u32>,
    pub warmup: u32,
    pub repeats: u32,
    pub versions: BTreeMap<String, String>,
    /// Those that JAX used.
    pub devices: Vec<String>,
    pub timestep: f64,
    pub load_seconds: f64,
    pub jit_program_lines: Option<u64>,
    /// Of each timed pass over the batch.
    pub run_seconds: Vec<f64>,
    pub diverged: usize,
    /// Their rows in the state files.
    pub diverged_rollouts: Vec<u32>,
    /// testspeed's five figures, from the median pass.
    pub jit_seconds: f64,
    pub simulation_seconds: f64,
    pub steps_per_second: f64,
    pub realtime_factor: f64,
    pub microseconds_per_step: f64,
    pub steps_per_second_spread: Quartiles,
    pub peak_memory_bytes: u64,
    pub machine: Machine,
}
