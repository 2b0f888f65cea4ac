//! Steps that leave the core: global memory, rendezvous and event counters.
//!
//! A core's outgoing NoC port is used only by its one transfer unit, so it can be booked ahead.

use super::engine::{Engine, Phase};
use super::issue::SequenceNumber;
use super::plan::Action;
use super::time::{Clock, Time};

/// The step that holds a core's transfer unit while it waits for another core.
#[derive(Clone, Copy)]
pub(crate) struct Blocked {
    pub sequence: SequenceNumber,
    /// When the receiver knows that this side is ready.
    pub ready: Time,
}

impl Engine<'_> {
    pub(crate) fn start_transfer(&mut self, at: usize, sequence: SequenceNumber, action: Action) {
        let (core, now) = (&mut self.cores[at], self.now);
        match action {
            Action::Load { hop, .. } => {
                let arrival = core.network.book(now, hop);
                self.schedule(arrival, Phase::Global, at, sequence);
            }
            Action::Store { read, payload, .. } => {
                let read = core.memory.book(now, read);
                let arrival = core.network.book(read, payload);
                self.schedule(arrival, Phase::Global, at, sequence);
            }
            Action::Send { peer, hop, .. } => {
                let ready = core.network.book(now, hop);
                core.network.book(ready, Time::NANOSECOND);
                core.blocked = Some(Blocked { sequence, ready });
                self.try_meet(at, peer as usize);
            }
            Action::Recv { peer, .. } => {
                core.blocked = Some(Blocked {
                    sequence,
                    ready: now,
                });
                self.try_meet(peer as usize, at);
            }
            Action::Sync { peer, hop, event } => {
                let arrival = core.network.book(now, hop);
                self.schedule(arrival, Phase::Signal(event), peer as usize, 0);
                self.complete(at, sequence, Clock::just_after(now + self.clock.cycle));
            }
            Action::Wait { .. } => {
                core.blocked = Some(Blocked {
                    sequence,
                    ready: now,
                });
                self.try_wake(at);
            }
            Action::Matrix { .. } | Action::Vector(_) | Action::Move(_) => {}
        }
    }

    /// What a core's transfer unit is blocked on.
    pub(crate) fn blocked_on(&self, at: usize) -> Option<(Blocked, Action)> {
        let core = &self.cores[at];
        core.blocked
            .map(|it| (it, core.peek(it.sequence).step.action))
    }

    /// Sends the receiver's grant, if both sides are there.
    fn try_meet(&mut self, sender: usize, receiver: usize) {
        if let Some((send, Action::Send { peer: to, .. })) = self.blocked_on(sender)
            && let Some((
                recv,
                Action::Recv {
                    peer: from, hop, ..
                },
            )) = self.blocked_on(receiver)
            && (from as usize, to as usize) == (sender, receiver)
        {
            let met = send.ready.max(recv.ready);
            self.cores[receiver].entry(recv.sequence).met = met;
            self.cores[sender].entry(send.sequence).met = met;
            self.cores[sender].blocked = None;
            let granted = self.cores[receiver].network.book(met, hop);
            self.schedule(granted, Phase::Granted, sender, send.sequence);
        }
    }

    /// A granted `send` ends once its data is read, before that reaches the receiver.
    pub(crate) fn transmit(&mut self, at: usize, sequence: SequenceNumber) {
        let core = &mut self.cores[at];
        if let Action::Send {
            peer,
            read,
            payload,
            ..
        } = core.peek(sequence).step.action
        {
            let read = core.memory.book(self.now, read);
            let landing = core.network.book(read, payload);
            if let Some(recv) = self.cores[peer as usize].blocked.take() {
                self.schedule(landing, Phase::Write, peer as usize, recv.sequence);
            }
            self.complete(at, sequence, read);
        }
    }

    pub(crate) fn access_global_memory(&mut self, at: usize, sequence: SequenceNumber) {
        let core = &mut self.cores[at];
        let action = core.peek(sequence).step.action;
        if let Action::Load { global, .. } | Action::Store { global, .. } = action {
            let end = self.global_memory.book(self.now, global);
            core.network.free = end;
            match action {
                Action::Load { .. } => self.schedule(end, Phase::Write, at, sequence),
                _ => self.complete(at, sequence, Clock::just_after(end)),
            }
        }
    }

    pub(crate) fn signal(&mut self, at: usize, event: u8) {
        self.cores[at].counters[usize::from(event)] += 1;
        self.try_wake(at);
    }

    /// Follows the HEAPLab fork, which waits for at least the value and then subtracts it.
    fn try_wake(&mut self, at: usize) {
        let Some((wait, Action::Wait { event, value })) = self.blocked_on(at) else {
            return;
        };
        let core = &mut self.cores[at];
        let Some(left) = core.counters[usize::from(event)].checked_sub(value.into()) else {
            return;
        };
        core.counters[usize::from(event)] = left;
        core.blocked = None;
        core.entry(wait.sequence).met = self.now;
        if left > 0 && self.overshoot.is_none() {
            self.overshoot = Some(self.site(at, wait.sequence));
        }
        self.complete(at, wait.sequence, Clock::just_after(self.now));
    }
}
