//! The short names by which people, JSON and the database know the API's enums.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;
use crate::v1::{
    AttemptOutcome, AuditAction, FailureClass, FrontObjective, JobState, LogLevel, Objective, Role,
    Transfers,
};
use crate::v1::{Backend, GatherEngine, GatherMode, IndexDistribution, RolloutEngine, Solver};

macro_rules! named {
    ($type:ident, $prefix:literal, $noun:literal) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.as_str_name()[$prefix.len()..].to_ascii_lowercase())
            }
        }

        impl FromStr for $type {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                let values = (1..).map_while(|number| Self::try_from(number).ok());
                choose($noun, text, values.collect())
            }
        }
    };
}

named!(AttemptOutcome, "ATTEMPT_OUTCOME_", "attempt outcome");
named!(AuditAction, "AUDIT_ACTION_", "action");
named!(Backend, "BACKEND_", "back end");
named!(FailureClass, "FAILURE_CLASS_", "failure class");
named!(GatherEngine, "GATHER_ENGINE_", "engine");
named!(GatherMode, "GATHER_MODE_", "mode");
named!(IndexDistribution, "INDEX_DISTRIBUTION_", "distribution");
named!(JobState, "JOB_STATE_", "state");
named!(LogLevel, "LOG_LEVEL_", "log level");
named!(FrontObjective, "FRONT_OBJECTIVE_", "objective");
named!(Objective, "OBJECTIVE_", "objective");
named!(Role, "ROLE_", "role");
named!(RolloutEngine, "ROLLOUT_ENGINE_", "engine");
named!(Solver, "SOLVER_", "solver");
named!(Transfers, "TRANSFERS_", "transfers");

fn choose<T: fmt::Display + Copy>(noun: &str, text: &str, values: Vec<T>) -> Result<T, Invalid> {
    let names: Vec<_> = values.iter().map(T::to_string).collect();
    let given = text.trim().replace(['-', ' '], "_");
    match names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(&given))
    {
        Some(index) => Ok(values[index]),
        None => {
            let problem = format!("{text:?} is unknown; choose from {}", names.join(", "));
            Err(Invalid::new(noun, problem))
        }
    }
}

impl JobState {
    /// What it displays as, with no allocation.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "unspecified",
            Self::Waiting => "waiting",
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// A job in such a state never changes again.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip_and_a_wrong_one_lists_the_choices() {
        assert_eq!(FailureClass::OutOfMemory.to_string(), "out_of_memory");
        assert_eq!("out_of_memory".parse(), Ok(FailureClass::OutOfMemory));
        let error = "unspecified".parse::<Role>().unwrap_err().to_string();
        assert!(
            error.ends_with("viewer, submitter, worker, admin"),
            "{error}"
        );
    }
}
