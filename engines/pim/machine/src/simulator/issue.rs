//! One core's state, and the rules by which its next step may issue.
//!
//! An issue time is the latest of several others, so it is worked out as soon as those are known,
//! which is usually before they come to pass.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use super::plan::{Action, Plan, Step};
use super::time::{Clock, Port, Time};
use super::transfer::Blocked;
use crate::isa::EVENT_REGISTERS;
use crate::timing::Unit;

/// Numbers a core's steps in the order in which they issue, across passes.
pub(crate) type SequenceNumber = u64;

/// A step in the reorder buffer.
pub(crate) struct Entry {
    pub step: Step,
    pub pass: usize,
    pub start: Time,
    /// When a `send`, `recv` or `wait` stopped waiting for its peer.
    pub met: Time,
    /// When the entry stops holding others up, once that is known.
    clear: Option<Time>,
}

#[derive(Default)]
pub(crate) struct CorePipeline {
    pub plan: Plan,
    pub pass: usize,
    /// The next of the plan's steps. One past the end means that the pass has been issued.
    next: usize,
    /// The next step issues no earlier than this.
    earliest: Time,
    /// `earliest` includes the next step's lead.
    lead_paid: bool,
    entries: VecDeque<Entry>,
    oldest: SequenceNumber,
    /// When each unit can start again, or `None` while the end of its work is unknown: the vector
    /// unit, the transfer unit, and then the groups.
    units: Vec<Option<Time>>,
    /// When the latch before the groups takes another mvmul.
    latch: Time,
    /// Finished mvmuls leave the matrix unit one a cycle.
    matrix_exit: Time,
    pub memory: Port,
    pub network: Port,
    pub counters: [u64; EVENT_REGISTERS],
    pub blocked: Option<Blocked>,
    /// When the last instruction so far completes.
    pub finish: Time,
}

pub(crate) enum Progress {
    /// The instructions before the next step, or the last of the pass, run from this time.
    Lead {
        from: Time,
        before: usize,
    },
    Issued {
        sequence: SequenceNumber,
        start: Time,
    },
    PassEnds(Time),
    /// Nothing more is known until some step's end is.
    Stalled,
}

fn unit_index(action: &Action) -> usize {
    match *action {
        Action::Vector(_) => 0,
        Action::Matrix { group, .. } => 2 + group as usize,
        _ => 1,
    }
}

impl CorePipeline {
    pub(crate) fn new(plan: Plan, groups: usize, clock: Clock) -> Self {
        Self {
            plan,
            // Fetch, decode and dispatch come first.
            earliest: clock.cycle + clock.cycle + clock.cycle,
            units: vec![Some(Time::ZERO); 2 + groups],
            ..Self::default()
        }
    }

    pub(crate) fn entry(&mut self, sequence: SequenceNumber) -> &mut Entry {
        &mut self.entries[(sequence - self.oldest) as usize]
    }

    pub(crate) fn peek(&self, sequence: SequenceNumber) -> &Entry {
        &self.entries[(sequence - self.oldest) as usize]
    }

    pub(crate) fn restart(&mut self) {
        self.next = 0;
    }

    pub(crate) fn advance(&mut self, rob_size: usize, clock: Clock) -> Progress {
        if self.next > self.plan.steps.len() {
            return Progress::Stalled;
        }
        let step = self.plan.steps.get(self.next).copied();
        if !self.lead_paid {
            let Some(from) = self.free_entry(rob_size) else {
                return Progress::Stalled;
            };
            self.earliest = from + step.map_or(self.plan.tail, |step| step.lead);
            self.lead_paid = true;
            return Progress::Lead {
                from,
                before: self.next,
            };
        }
        let progress = match step {
            Some(step) => self.issue(step, clock),
            None => {
                self.finish = self.finish.max(self.earliest - clock.cycle);
                Some(Progress::PassEnds(self.earliest))
            }
        };
        if progress.is_some() {
            (self.next, self.lead_paid) = (self.next + 1, false);
        }
        progress.unwrap_or(Progress::Stalled)
    }

    /// When the buffer has a free entry, which even scalars wait for. Entries retire in order.
    fn free_entry(&mut self, rob_size: usize) -> Option<Time> {
        while let Some(oldest) = self.entries.front() {
            match oldest.clear {
                Some(clear) if clear <= self.earliest || self.entries.len() >= rob_size => {
                    self.earliest = self.earliest.max(clear);
                    self.entries.pop_front();
                    self.oldest += 1;
                }
                None if self.entries.len() >= rob_size => return None,
                _ => break,
            }
        }
        Some(self.earliest)
    }

    fn issue(&mut self, step: Step, clock: Clock) -> Option<Progress> {
        let unit = unit_index(&step.action);
        let unit_free = self.units[unit]?;
        let mut issue = self.earliest;
        for entry in &self.entries {
            if entry.step.footprint.conflicts(&step.footprint) {
                issue = issue.max(entry.clear?);
            }
        }
        let start = if step.action.unit() == Unit::Matrix {
            issue = issue.max(self.latch);
            self.latch = unit_free.max(issue + clock.cycle);
            self.latch
        } else {
            issue = issue.max(unit_free);
            issue
        };
        self.units[unit] = None;
        self.earliest = issue + clock.cycle;
        let sequence = self.oldest + self.entries.len() as u64;
        self.entries.push_back(Entry {
            step,
            pass: self.pass,
            start,
            met: start,
            clear: None,
        });
        Some(Progress::Issued { sequence, start })
    }

    /// Notes when a step's body ends, and returns the edge at which that is seen.
    pub(crate) fn complete(&mut self, sequence: SequenceNumber, end: Time, clock: Clock) -> Time {
        let Entry { step, start, .. } = *self.peek(sequence);
        let edge = clock.edge_ending(start, end);
        self.units[unit_index(&step.action)] = Some(edge + clock.cycle);
        let mut completion = edge + clock.cycle;
        if step.action.unit() == Unit::Matrix {
            completion = completion.max(self.matrix_exit);
            self.matrix_exit = completion + clock.cycle;
        }
        self.entry(sequence).clear = Some(completion + clock.cycle);
        self.finish = self.finish.max(completion);
        edge
    }

    /// A sequence number as its place in the buffer, which recurs from pass to pass.
    pub(crate) fn slot(&self, sequence: SequenceNumber) -> u64 {
        sequence - self.oldest
    }

    /// Hashes all that the future depends on, with times counted from `now`.
    pub(crate) fn fingerprint(&self, now: Time, state: &mut impl Hasher) {
        (self.plan.entry, self.next, self.lead_paid, self.counters).hash(state);
        let times = [
            self.earliest,
            self.latch,
            self.matrix_exit,
            self.memory.free,
            self.network.free,
        ];
        times.map(|time| time - now).hash(state);
        for unit in &self.units {
            unit.map(|free| free - now).hash(state);
        }
        for entry in &self.entries {
            (
                entry.step,
                entry.start - now,
                entry.clear.map(|it| it - now),
            )
                .hash(state);
        }
        self.blocked
            .map(|it| (self.slot(it.sequence), it.ready - now))
            .hash(state);
    }
}
