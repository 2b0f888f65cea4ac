//! Repeats a program until its interval is known.
//!
//! A round ends when the slowest core ends a pass. If the chip is then in a state that it was in
//! after an earlier round, all that follows repeats, and the interval is exact. Cores that nothing
//! couples, or that contend for global memory, may never line up again; then a mean has to do.

use std::collections::HashMap;

use super::engine::{Engine, Event, Phase};
use super::time::Time;
use super::timeline::Recorder;
use super::{Options, SimulationError, Timing};

const MIN_ROUNDS: usize = 8;
/// From this many on, the mean is taken as soon as it has settled to within [`SETTLED`].
const SETTLING_ROUNDS: usize = 128;
const SETTLED: f64 = 2e-4;
const MAX_ROUNDS: usize = 4096;
/// Bounds the work that one core which nothing holds back can cause.
const MAX_PASSES: usize = 1 << 24;
/// Events before the first search for a deadlock that leaves other cores running.
const FIRST_DEADLOCK_CHECK: u64 = 1 << 12;

impl Engine<'_> {
    pub(crate) fn steady_state(&mut self, options: &Options) -> Result<Timing, SimulationError> {
        self.launch();
        let mut ends = Vec::new();
        let mut seen = HashMap::new();
        let (since, recurred) = loop {
            let round = ends.len();
            self.run_round(round)?;
            ends.push(self.now);
            if let Some(earlier) = seen.insert(self.fingerprint(), round) {
                break (earlier, true);
            }
            let spent = self.events >= options.event_budget || ends.len() >= MAX_ROUNDS;
            if (spent && ends.len() >= MIN_ROUNDS) || has_settled(&ends) {
                break (round / 2, false);
            }
        };
        let interval_ns = (self.now - ends[since]).ns() / (ends.len() - 1 - since) as f64;
        if options.timeline {
            self.record_period(Time::from_ns(interval_ns))?;
        }
        Ok(Timing::Repeat {
            interval_ns,
            recurred,
            passes: ends.len(),
        })
    }

    /// Runs until every core has ended pass number `round`.
    fn run_round(&mut self, round: usize) -> Result<(), SimulationError> {
        let mut behind = self
            .active_cores()
            .filter(|&at| self.cores[at].pass <= round)
            .count();
        let mut next_check = 2 * self.events + FIRST_DEADLOCK_CHECK;
        while behind > 0 {
            let event = self.step()?;
            if event.is_none() || self.events >= next_check {
                self.check_deadlock()?;
                next_check *= 2;
            }
            if let Some(Event {
                phase: Phase::PassEnd,
                core,
                ..
            }) = event
            {
                let passes = self.cores[core as usize].pass;
                behind -= usize::from(passes == round + 1);
                if passes > MAX_PASSES {
                    let core = self.planner.program.cores[core as usize].core;
                    return Err(SimulationError::Lopsided(core));
                }
            }
        }
        Ok(())
    }

    /// Steps are timed up to a pass ahead of the present, and those that wait up to a pass behind
    /// it, so recording starts well before the period and ends well after.
    fn record_period(&mut self, interval: Time) -> Result<(), SimulationError> {
        let margin = interval + interval;
        let start = self.now + margin;
        let stop = start + interval + margin;
        self.recorder = Some(Recorder::new(start..start + interval, self.cores.len()));
        while self.now < stop && self.step()?.is_some() {}
        Ok(())
    }
}

/// Whether the last two quarters of the rounds took equally long. It is asked only each time that
/// the rounds double, so that a lucky match is rare.
fn has_settled(ends: &[Time]) -> bool {
    if ends.len() < SETTLING_ROUNDS || !ends.len().is_power_of_two() {
        return false;
    }
    let [half, three_quarters, all] = [2, 3, 4].map(|it| ends[ends.len() / 4 * it - 1].ns());
    let (third, fourth) = (three_quarters - half, all - three_quarters);
    (third - fourth).abs() <= SETTLED * fourth
}
