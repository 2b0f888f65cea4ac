//! Times one core's instructions: in-order issue into a reorder buffer, with hazards.
//!
//! At `rob_size` 1 this is exact. Above it, contention for the local memory port is left out.

use std::collections::VecDeque;

use crate::chip::Cycles;
use crate::layout::Address;

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Vector,
    Transfer,
    Group(usize),
}

/// A range of local memory. It conflicts even with one that only touches it.
#[derive(Clone, Copy)]
pub(crate) struct MemoryRange(pub Address, pub usize);

impl MemoryRange {
    fn meets(self, MemoryRange(other, bytes): MemoryRange) -> bool {
        let MemoryRange(own, own_bytes) = self;
        own.place == other.place
            && own.offset <= other.offset + bytes
            && other.offset <= own.offset + own_bytes
    }
}

struct InFlight {
    ends: Cycles,
    retires: Cycles,
    reads: [Option<MemoryRange>; 2],
    write: MemoryRange,
}

pub(crate) struct Clock {
    rob_size: usize,
    next_issue: Cycles,
    in_flight: VecDeque<InFlight>,
    /// When each unit is free: vector, transfer, then the groups.
    free: Vec<Cycles>,
    latch_free: Cycles,
}

impl Clock {
    pub(crate) fn new(rob_size: usize) -> Self {
        Self {
            rob_size,
            next_issue: 0,
            in_flight: VecDeque::new(),
            free: Vec::new(),
            latch_free: 0,
        }
    }

    pub(crate) fn scalar(&mut self) {
        self.await_entry();
        self.next_issue += 1;
    }

    pub(crate) fn issue(
        &mut self,
        unit: Unit,
        body: Cycles,
        reads: [Option<MemoryRange>; 2],
        write: MemoryRange,
    ) {
        self.await_entry();
        let reads_from = |reads: &[Option<MemoryRange>; 2], span| {
            reads.iter().flatten().any(|read| read.meets(span))
        };
        let conflicts = self.in_flight.iter().filter(|earlier| {
            reads_from(&reads, earlier.write) || reads_from(&earlier.reads, write)
        });
        let clear = conflicts
            .map(|earlier| earlier.ends + 2)
            .fold(self.next_issue, Cycles::max);

        let index = match unit {
            Unit::Vector => 0,
            Unit::Transfer => 1,
            Unit::Group(group) => 2 + group,
        };
        self.free.resize(self.free.len().max(index + 1), 0);
        let (issued, starts) = if let Unit::Group(_) = unit {
            let issued = clear.max(self.latch_free);
            self.latch_free = (issued + 1).max(self.free[index]);
            (issued, self.latch_free)
        } else {
            let issued = clear.max(self.free[index]);
            (issued, issued)
        };
        let ends = starts + body;
        self.free[index] = ends + 1;
        self.next_issue = issued + 1;
        let retires = self
            .in_flight
            .back()
            .map_or(0, |last| last.retires)
            .max(ends + 1);
        self.in_flight.push_back(InFlight {
            ends,
            retires,
            reads,
            write,
        });
    }

    /// When the core is idle again.
    pub(crate) fn finish(&self) -> Cycles {
        self.in_flight
            .back()
            .map_or(0, |last| last.retires + 1)
            .max(self.next_issue)
    }

    fn await_entry(&mut self) {
        while let Some(oldest) = self.in_flight.front()
            && (self.in_flight.len() >= self.rob_size || oldest.retires < self.next_issue)
        {
            self.next_issue = self.next_issue.max(oldest.retires + 1);
            self.in_flight.pop_front();
        }
    }
}
