//! The effects that the faults had. A run that lacks one has not tested what it claims to.

use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    LeasesLost,
    JobsHandedBack,
    JobsStoppedByTheirWorker,
    LateOutcomesOfWorkersRefused,
    StaleResultsOfTheStragglerRefused,
    SubmitsRepeatedAfterALostAnswer,
    PostgresRecoveries,
    StoreErrors,
    ConnectionsCut,
    ConnectionsStalled,
}

use Effect::*;

const EFFECTS: [Effect; 10] = [
    LeasesLost,
    JobsHandedBack,
    JobsStoppedByTheirWorker,
    LateOutcomesOfWorkersRefused,
    StaleResultsOfTheStragglerRefused,
    SubmitsRepeatedAfterALostAnswer,
    PostgresRecoveries,
    StoreErrors,
    ConnectionsCut,
    ConnectionsStalled,
];

const LOG_LINES: [(Effect, &str); 4] = [
    (JobsStoppedByTheirWorker, "its lease ran out"),
    (LateOutcomesOfWorkersRefused, "came too late"),
    (PostgresRecoveries, "automatic recovery in progress"),
    (StoreErrors, "object store"),
];

#[derive(Clone, Debug, Default)]
pub struct Evidence(RefCell<BTreeMap<Effect, usize>>);

impl Evidence {
    pub fn add(&self, effect: Effect, count: usize) {
        *self.0.borrow_mut().entry(effect).or_default() += count;
    }

    pub fn count(&self, effect: Effect) -> usize {
        self.0.borrow().get(&effect).copied().unwrap_or(0)
    }

    pub fn read_log(&self, log: &str) {
        for (effect, line) in LOG_LINES {
            self.add(effect, log.matches(line).count());
        }
    }

    pub fn first_missing(&self) -> Option<Effect> {
        EFFECTS.into_iter().find(|&effect| self.count(effect) == 0)
    }

    pub fn print(&self) {
        for effect in EFFECTS {
            println!("{:>8} {effect:?}", self.count(effect));
        }
    }
}
