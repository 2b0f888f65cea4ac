//! The rules of a `rollout` spec.

use super::{Input, distinct_inputs};
use crate::Invalid;
use crate::v1::{RolloutEngine, RolloutSpec, Solver};
use crate::validate::{self, at_most, ensure};

/// Well above the 4% or so of the humanoid's rollouts that diverge with testspeed's defaults.
const USUAL_MAX_DIVERGED: f64 = 0.25;

impl RolloutSpec {
    /// The largest share of the rollouts that may diverge.
    pub fn divergence_limit(&self) -> f64 {
        self.max_diverged.unwrap_or(USUAL_MAX_DIVERGED)
    }

    /// With its defaults filled in, except `threads`, which depends on the worker.
    pub fn spelled_out(&self) -> Self {
        let or = |given, usual| if given == 0 { usual } else { given };
        Self {
            engine: self.engine.max(RolloutEngine::Native.into()),
            solver: self.solver.max(Solver::Cg.into()),
            nstep: or(self.nstep, 1000),
            batch_size: or(self.batch_size, 1024),
            unroll: or(self.unroll, 1),
            iterations: or(self.iterations, 1),
            ls_iterations: or(self.ls_iterations, 4),
            warmup: self.warmup.or(Some(1)),
            repeats: or(self.repeats, 5),
            ..self.clone()
        }
    }

    pub(super) fn tools(&self) -> Vec<&str> {
        match (self.engine(), self.files.is_empty()) {
            (RolloutEngine::Mjx, _) => vec![super::MJX],
            (_, true) => vec![super::MUJOCO, super::MJX],
            (_, false) => vec![super::MUJOCO],
        }
    }

    pub(super) fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        distinct_inputs("files", &self.files)
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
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
            "must be cg or newton",
        )?;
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
        super::check_repeats(self.warmup, self.repeats)
    }
}
