//! Gives out event registers for the waits within a stage.
//!
//! A counter must never pass the value that is awaited. So a register serves again only senders
//! that cannot signal before its last wait is over: those that have heard, by way of other
//! signals, from after that wait. Vector clocks track what each core has heard.

use std::rc::Rc;

use kiln_pim_machine::isa::EVENT_REGISTERS;

use super::Event;
use crate::chip::Cycles;

pub(super) const ACKNOWLEDGED: Event = Event {
    register: 0,
    turn: 0,
};
pub(super) const INBOUND: Event = Event {
    register: 1,
    turn: 0,
};
const RESERVED: usize = 2;

/// A point in a core's stream, with what the core knows there.
#[derive(Clone, Default)]
pub(super) struct Point {
    pub core: usize,
    /// The point is at the end of this entry.
    pub entry: usize,
    /// For each core of the stage, how many of its entries are over.
    heard: Rc<[u32]>,
}

struct Register {
    turns: u32,
    /// The entry of the last wait on it.
    last_wait: usize,
    /// These signal it first in a pass, and so must not begin one before its last wait is over.
    first_senders: Vec<usize>,
}

/// Cores are numbered as in the whole schedule.
#[derive(Default)]
pub(super) struct Registers {
    first_core: usize,
    /// When each core is expected to end its work.
    ends: Vec<Cycles>,
    /// Where each core last heard from another.
    latest: Vec<Point>,
    used: Vec<Vec<Register>>,
}

impl Registers {
    /// `ends` has a time for each core of the stage.
    pub(super) fn new(first_core: usize, ends: Vec<Cycles>) -> Self {
        let start = |core| Point {
            core: first_core + core,
            ..Point::default()
        };
        Self {
            first_core,
            latest: (0..ends.len()).map(start).collect(),
            used: ends.iter().map(|_| Vec::new()).collect(),
            ends,
        }
    }

    /// The end of one of a core's entries, or else the later point at which it last heard anything.
    pub(super) fn point(&self, core: usize, entry: usize) -> Point {
        let latest = &self.latest[core - self.first_core];
        Point {
            entry: entry.max(latest.entry),
            ..latest.clone()
        }
    }

    /// Whether another core's entry is known to be over at a point.
    pub(super) fn follows(&self, point: &Point, core: usize, entry: usize) -> bool {
        point
            .heard
            .get(core - self.first_core)
            .is_some_and(|&over| over as usize > entry)
    }

    /// From `entry` on, `core` knows all that the senders do.
    pub(super) fn hear(&mut self, core: usize, entry: usize, senders: &[Point]) {
        let mut heard = self.latest[core - self.first_core].heard.to_vec();
        heard.resize(self.ends.len(), 0);
        for sender in senders {
            heard
                .iter_mut()
                .zip(&*sender.heard)
                .for_each(|(own, &other)| *own = other.max(*own));
            let over = &mut heard[sender.core - self.first_core];
            *over = (sender.entry as u32 + 1).max(*over);
        }
        self.latest[core - self.first_core] = Point {
            core,
            entry,
            heard: heard.into(),
        };
    }

    /// The event for a wait of `core` on signals from some points, and the cores that may begin
    /// their next pass only after it.
    pub(super) fn wait(
        &mut self,
        core: usize,
        entry: usize,
        senders: &[Point],
    ) -> Option<(Event, &[usize])> {
        let own = core - self.first_core;
        let index = self.used[own].len();
        let index = if RESERVED + index < EVENT_REGISTERS {
            let first_senders = senders.iter().map(|sender| sender.core).collect();
            self.used[own].push(Register {
                turns: 0,
                last_wait: 0,
                first_senders,
            });
            index
        } else {
            let is_free = |it: &Register| {
                senders
                    .iter()
                    .all(|sender| self.follows(sender, core, it.last_wait))
            };
            // Holding a sender back costs least if it ends late anyway.
            let earliest_end = |it: &Register| {
                it.first_senders
                    .iter()
                    .map(|sender| self.ends[sender - self.first_core])
                    .min()
            };
            let free = self.used[own]
                .iter()
                .enumerate()
                .filter(|(_, it)| is_free(it));
            free.max_by_key(|(_, it)| earliest_end(it))?.0
        };
        self.hear(core, entry, senders);
        let register = &mut self.used[own][index];
        let event = Event {
            register: (RESERVED + index) as u8,
            turn: register.turns,
        };
        (register.turns, register.last_wait) = (register.turns + 1, entry);
        Some((
            event,
            if event.turn > 0 {
                &register.first_senders
            } else {
                &[]
            },
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_serves_again_only_a_sender_that_has_heard_from_after_its_wait() {
        let (mut registers, mut entry) = (Registers::new(0, vec![0; 3]), 0);
        let mut wait = |core: usize, sender: usize| {
            entry += 1;
            let senders = [registers.point(sender, 0)];
            registers
                .wait(core, entry, &senders)
                .map(|(event, held)| (event.turn, held.to_vec()))
        };
        for _ in RESERVED..EVENT_REGISTERS {
            assert_eq!(wait(0, 1), Some((0, vec![])));
        }
        assert_eq!(wait(0, 2), None);
        wait(2, 0);
        assert_eq!(wait(0, 1), None);
        assert_eq!(wait(0, 2), Some((1, vec![1])));
    }
}
