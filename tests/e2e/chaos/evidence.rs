//! Signs that the faults bit. A run without one of them has not tested what it claims to.

use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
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

use Sign::*;

const SIGNS: [Sign; 10] = [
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

const LOG_LINES: [(Sign, &str); 4] = [
    (JobsStoppedByTheirWorker, "its lease ran out"),
    (LateOutcomesOfWorkersRefused, "came too late"),
    (PostgresRecoveries, "automatic recovery in progress"),
    (StoreErrors, "object store"),
];

#[derive(Clone, Debug, Default)]
pub struct Evidence(RefCell<BTreeMap<Sign, usize>>);

impl Evidence {
    pub fn add(&self, sign: Sign, count: usize) {
        *self.0.borrow_mut().entry(sign).or_default() += count;
    }

    pub fn count(&self, sign: Sign) -> usize {
        self.0.borrow().get(&sign).copied().unwrap_or(0)
    }

    pub fn read_log(&self, log: &str) {
        for (sign, line) in LOG_LINES {
            self.add(sign, log.matches(line).count());
        }
    }

    pub fn first_missing(&self) -> Option<Sign> {
        SIGNS.into_iter().find(|&sign| self.count(sign) == 0)
    }

    pub fn print(&self) {
        for sign in SIGNS {
            println!("{:>8} {sign:?}", self.count(sign));
        }
    }
}
