//! The timed event graph of a realised schedule.
//!
//! An event is a core's start, a signal, a wait or a rendezvous. An edge is the work that one
//! core does between two events, or a signal's flight. The edge that closes a core's pass leads
//! to the next sample.

use std::ops::Range;

use kiln_pim_machine::target::Endpoint;
use rustc_hash::FxHashMap;

use crate::chip::{Chip, Cycles, ISSUE};
use crate::layout::TileId;
use crate::realise::{Event, Realised, Step};
use crate::tile::Tiling;

/// The `sldi`s before an `ld` or `st`: a local address and the halves of a global one.
const GLOBAL_ADDRESSING: Cycles = 3;

/// A use of the global memory port, `offset` cycles into an edge.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PortUse {
    pub offset: Cycles,
    pub cycles: Cycles,
}

#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub from: usize,
    pub to: usize,
    pub cycles: Cycles,
    pub next_sample: bool,
    pub core: usize,
    /// A signal on its way, which takes none of the core's time.
    pub is_flight: bool,
    /// The steps that begin on this edge.
    pub steps: Range<usize>,
    pub port_uses: Vec<PortUse>,
}

pub(crate) struct EventGraph {
    /// The first events are the starts of the cores.
    pub events: usize,
    pub edges: Vec<Edge>,
    /// For each core and step, how far into its edge it begins.
    pub step_offsets: Vec<Vec<Cycles>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Shared {
    Wait {
        core: usize,
        event: Event,
    },
    Rendezvous {
        from: usize,
        to: usize,
        tile: TileId,
    },
}

struct Builder<'a> {
    chip: &'a Chip<'a>,
    tiling: &'a Tiling,
    realised: &'a Realised,
    graph: EventGraph,
    shared: FxHashMap<Shared, usize>,
    /// The edge that is being built, whose `cycles` is the time since its event.
    edge: Edge,
    /// When the core's NoC port is free, counted from the same event.
    sent: Cycles,
}

pub(crate) fn extract(chip: &Chip, tiling: &Tiling, realised: &Realised) -> EventGraph {
    let graph = EventGraph {
        events: realised.cores.len(),
        edges: Vec::new(),
        step_offsets: Vec::new(),
    };
    let mut builder = Builder {
        chip,
        tiling,
        realised,
        graph,
        shared: FxHashMap::default(),
        edge: Edge::at(0, 0, 0),
        sent: 0,
    };
    for (core, program) in realised.cores.iter().enumerate() {
        // A program begins with a setbw.
        builder.edge = Edge {
            cycles: 1,
            ..Edge::at(core, core, 0)
        };
        let offsets = program
            .steps
            .iter()
            .map(|&step| builder.add(step))
            .collect();
        builder.graph.step_offsets.push(offsets);
        builder.await_port();
        builder.edge.next_sample = true;
        builder.reach(core);
    }
    builder.graph
}

impl Edge {
    fn at(event: usize, core: usize, step: usize) -> Self {
        Self {
            from: event,
            to: event,
            cycles: 0,
            next_sample: false,
            core,
            is_flight: false,
            steps: step..step,
            port_uses: Vec::new(),
        }
    }
}

impl Builder<'_> {
    /// Returns the step's offset. A step that waits begins when its wait is over.
    fn add(&mut self, step: Step) -> Cycles {
        let (chip, target, core) = (self.chip, self.chip.target, self.edge.core);
        let bytes = |tile| self.tiling.tile(tile).stored_bytes();
        let read = |tile| target.local_read_ns(bytes(tile) as u64);
        let write = |tile| target.local_write_ns(bytes(tile) as u64);
        let merge = |tile, add| if add { chip.merge(bytes(tile)) } else { 0 };
        let mut offset = self.edge.cycles;
        match step {
            Step::Run(task) => self.edge.cycles += self.tiling.tasks[task].cycles,
            Step::Clear(tile) => self.edge.cycles += chip.clear(bytes(tile)),
            Step::Load { tile, add, .. } => {
                self.edge.cycles += GLOBAL_ADDRESSING;
                self.use_global(
                    self.net(core, None, 1),
                    target.global_read_ns(bytes(tile) as u64),
                );
                self.edge.cycles += chip.cycles(write(tile)) + ISSUE + merge(tile, add);
                self.edge.cycles += self.tiling.unpacking(tile).map_or(0, |code| code.cycles);
            }
            Step::Store { tile, .. } => {
                self.edge.cycles += GLOBAL_ADDRESSING + chip.cycles(read(tile));
                self.use_global(
                    self.net(core, None, bytes(tile)),
                    target.global_write_ns(bytes(tile) as u64),
                );
                self.edge.cycles += ISSUE;
            }
            Step::Send { tile, to } => {
                self.meet(
                    Shared::Rendezvous {
                        from: core,
                        to,
                        tile,
                    },
                    1,
                    self.net(core, Some(to), 1) + self.net(to, Some(core), 1),
                );
                offset = 0;
                self.edge.cycles = chip.cycles(read(tile)) + ISSUE;
                self.sent = chip.cycles(read(tile) + self.net(core, Some(to), bytes(tile)));
            }
            Step::Recv { tile, from, add } => {
                self.meet(
                    Shared::Rendezvous {
                        from,
                        to: core,
                        tile,
                    },
                    1,
                    self.net(core, Some(from), 1),
                );
                offset = 0;
                self.edge.cycles = chip
                    .cycles(read(tile) + self.net(from, Some(core), bytes(tile)) + write(tile))
                    + ISSUE
                    + merge(tile, add);
            }
            Step::Signal { to, event } => {
                let lands = self.sent.saturating_sub(self.edge.cycles)
                    + chip.cycles(self.net(core, Some(to), 1));
                let (signal, wait) = (
                    self.new_event(),
                    self.event(Shared::Wait { core: to, event }),
                );
                self.reach(signal);
                self.graph.edges.push(Edge {
                    to: wait,
                    cycles: lands,
                    is_flight: true,
                    ..Edge::at(signal, core, 0)
                });
                offset = 0;
                (self.edge.cycles, self.sent) = (2 + ISSUE, lands);
            }
            Step::Wait { event, .. } => {
                self.meet(Shared::Wait { core, event }, 0, 0.0);
                offset = 0;
                self.edge.cycles = 1 + ISSUE;
            }
        }
        self.edge.steps.end += 1;
        offset
    }

    /// A message's time to another core, or to global memory. Placement has checked the link.
    fn net(&self, from: usize, to: Option<usize>, bytes: usize) -> f64 {
        let to = to.map_or(Endpoint::Memory, |core| self.realised.cores[core].id.into());
        self.chip
            .target
            .net_ns(self.realised.cores[from].id, to, bytes as u64)
            .unwrap_or(0.0)
    }

    fn await_port(&mut self) {
        self.edge.cycles = self.edge.cycles.max(self.sent);
    }

    fn use_global(&mut self, travel_ns: f64, access_ns: f64) {
        self.await_port();
        let offset = self.edge.cycles + self.chip.cycles(travel_ns);
        self.edge.port_uses.push(PortUse {
            offset,
            cycles: self.chip.cycles(access_ns),
        });
        self.edge.cycles += self.chip.cycles(travel_ns + access_ns);
    }

    fn meet(&mut self, shared: Shared, scalars: Cycles, handshake_ns: f64) {
        self.edge.cycles += scalars;
        self.await_port();
        self.edge.cycles += self.chip.cycles(handshake_ns);
        let event = self.event(shared);
        self.reach(event);
    }

    /// Ends the edge at `event`, and begins the next.
    fn reach(&mut self, event: usize) {
        let next = Edge::at(event, self.edge.core, self.edge.steps.end);
        self.graph.edges.push(Edge {
            to: event,
            ..std::mem::replace(&mut self.edge, next)
        });
        self.sent = 0;
    }

    fn event(&mut self, shared: Shared) -> usize {
        *self.shared.entry(shared).or_insert_with(|| {
            self.graph.events += 1;
            self.graph.events - 1
        })
    }

    fn new_event(&mut self) -> usize {
        self.graph.events += 1;
        self.graph.events - 1
    }
}
