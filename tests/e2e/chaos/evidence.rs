//! The effects that the faults had. A run that lacks one has not tested what it claims to.

use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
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
pub(crate) struct Evidence(RefCell<BTreeMap<Effect, usize>>);

impl Evidence {
    pub(crate) fn add(&self, effect: Effect, count: usize) {
        *self.0.borrow_mut().entry(effect).or_default() += count;
    }

    pub(crate) fn count(&self, effect: Effect) -> usize {
        self.0.borrow().get(&effect).copied().unwrap_or(0)
    }

    pub(crate) fn read_log(&self, log: &str) {
        for (effect, line) in LOG_LINES {
            self.add(effect, log.matches(line).count());
        }
    }

    pub(crate) fn first_missing(&self) -> Option<Effect> {
        EFFECTS.into_iter().find(|&effect| self.count(effect) == 0)
    }

    pub(crate) fn print(&self) {
        for effect in EFFECTS {
            println!("{:>8} {effect:?}", self.count(effect));
        }
    }
}
