//! One pass of a core, reduced to the steps whose time depends on what else is going on.
//!
//! Scalar instructions only delay the next step. With a `rob_size` of 1 so does everything that
//! stays within the core, since nothing can overlap it, and only transfers are left to simulate.

use super::Hazards;
use super::decode::FrontEnd;
use super::energy::{Activations, Energy};
use super::hazard::Footprint;
use super::time::{Clock, Time};
use crate::isa::{CoreId, CoreProgram, Instruction, Program};
use crate::listing::Quirk;
use crate::target::{Endpoint, Target};
use crate::timing::{Unit, vector_write_bytes};

/// Time on the local memory port, then in a unit, then on the port again.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Work {
    pub read: Time,
    pub compute: Time,
    pub write: Time,
}

/// What a step does. `hop` is the time of one flit to its peer, which is a position in the program.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Action {
    Matrix {
        group: u32,
        work: Work,
    },
    Vector(Work),
    /// `lldi` or `lmv`, which books the local port once.
    Move(Time),
    Load {
        hop: Time,
        global: Time,
        write: Time,
    },
    Store {
        read: Time,
        payload: Time,
        global: Time,
    },
    Send {
        peer: u32,
        hop: Time,
        read: Time,
        payload: Time,
    },
    Recv {
        peer: u32,
        hop: Time,
        write: Time,
    },
    Sync {
        peer: u32,
        hop: Time,
        event: u8,
    },
    Wait {
        event: u8,
        value: u32,
    },
}

#[derive(Clone, Copy, Hash)]
pub(crate) struct Step {
    /// The instruction's index in the core's stream.
    pub index: usize,
    /// The issue slots that pass between the step before and this one.
    pub lead: Time,
    pub action: Action,
    pub footprint: Footprint,
}

/// An instruction that became part of a lead, with its body's place in that lead.
pub(crate) struct Folded {
    pub index: usize,
    pub start: Time,
    pub end: Time,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub steps: Vec<Step>,
    /// The lead after the last step.
    pub tail: Time,
    pub energy: Energy,
    /// The front end before and after. The plan holds for any pass that starts the same.
    pub entry: FrontEnd,
    pub exit: FrontEnd,
    /// Only for a timeline.
    pub folded: Vec<Folded>,
}

/// What plans are made from.
#[derive(Clone, Copy)]
pub(crate) struct Planner<'a> {
    pub program: &'a Program,
    pub quirks: &'a [Vec<Quirk>],
    pub target: &'a Target,
    pub clock: Clock,
    pub hazards: Hazards,
    pub keep_folded: bool,
}

impl Action {
    pub(crate) fn unit(&self) -> Unit {
        match self {
            Self::Matrix { .. } => Unit::Matrix,
            Self::Vector(_) => Unit::Vector,
            _ => Unit::Transfer,
        }
    }

    /// The body's time if nothing contends, for an action that stays within the core.
    fn solitary_time(&self) -> Option<Time> {
        match *self {
            Self::Matrix { work, .. } | Self::Vector(work) => {
                Some(work.read + work.compute + work.write)
            }
            Self::Move(time) => Some(time),
            _ => None,
        }
    }
}

impl Planner<'_> {
    pub(crate) fn plan(&self, position: usize, entry: FrontEnd) -> Plan {
        let core = &self.program.cores[position];
        let cycle = self.clock.cycle;
        let mut quirks = self.quirks.get(position).into_iter().flatten().peekable();
        let mut plan = Plan {
            entry,
            exit: entry,
            ..Plan::default()
        };
        let mut costs = CostModel {
            planner: self,
            core,
            energy: Energy::default(),
        };
        let mut activations = Activations::default();

        for (index, instruction) in core.instructions.iter().enumerate() {
            let registers = plan.exit.decode(instruction, &mut activations);
            let quirk = quirks
                .next_if(|it| it.instruction == index)
                .copied()
                .unwrap_or_default();
            let Some((action, footprint)) =
                costs.measure(instruction, registers, &plan.exit, &quirk)
            else {
                plan.tail += cycle;
                continue;
            };
            if let Some(body) = action
                .solitary_time()
                .filter(|_| self.target.rob_size() == 1)
            {
                let latch = if action.unit() == Unit::Matrix {
                    cycle
                } else {
                    Time::ZERO
                };
                let start = plan.tail + latch;
                let end = self.clock.edge_ending(start, start + body);
                plan.tail = end + cycle + cycle;
                if self.keep_folded {
                    plan.folded.push(Folded { index, start, end });
                }
            } else {
                let lead = std::mem::take(&mut plan.tail);
                plan.steps.push(Step {
                    index,
                    lead,
                    action,
                    footprint,
                });
            }
        }
        plan.energy = costs.energy;
        plan.energy.control = activations.pj(self.target);
        plan
    }
}

/// Prices the parts of instructions, and adds up their energy as it goes.
struct CostModel<'a> {
    planner: &'a Planner<'a>,
    core: &'a CoreProgram,
    energy: Energy,
}

impl CostModel<'_> {
    /// `None` for an instruction that needs no unit.
    fn measure(
        &mut self,
        instruction: &Instruction,
        registers: [i32; 3],
        front_end: &FrontEnd,
        quirk: &Quirk,
    ) -> Option<(Action, Footprint)> {
        let (target, widths) = (self.planner.target, front_end.widths());
        let mut matrix_bytes = [0; 2];
        let (action, believed) = match *instruction {
            Instruction::Mvmul { group, mbiw, .. } => {
                let crossbars = self.core.groups[group as usize];
                let columns = target.weight_columns(mbiw).saturating_mul(crossbars.into());
                let written = columns.saturating_mul(widths.output_bytes());
                self.energy.matrix += f64::from(crossbars) * target.crossbar_pj(widths);
                let work = Work {
                    read: self.read(target.mvmul_read_bytes(widths)),
                    compute: Time::from_ns(
                        target
                            .chip
                            .core_config
                            .matrix_config
                            .compute_ns(widths.ibiw),
                    ),
                    write: self.write(written),
                };
                let read = target.crossbar_rows() as u64 * widths.input_bytes();
                matrix_bytes = [read, written];
                (
                    Action::Matrix { group, work },
                    Footprint::of_mvmul(registers, read, written),
                )
            }
            Instruction::Vector { op, len, .. } => {
                let len = u64::from(len);
                self.energy.vector += target.vector_unit_pj(len);
                let mut read = self.read(len * widths.input_bytes());
                if op.reads_two_vectors() {
                    read += self.read(len * widths.input_bytes());
                }
                let work = Work {
                    read,
                    compute: Time::from_ns(target.vector_compute_ns(len)),
                    write: self.write(vector_write_bytes(op, len, widths)),
                };
                (
                    Action::Vector(work),
                    Footprint::of_vector(op, len, registers, widths, quirk),
                )
            }
            _ => (
                self.transfer(instruction)?,
                Footprint::of_transfer(instruction, registers, quirk),
            ),
        };
        Some((
            action,
            match self.planner.hazards {
                Hazards::Pimsim => believed,
                Hazards::True => {
                    Footprint::exact(instruction, registers, widths, quirk, matrix_bytes)
                }
            },
        ))
    }

    fn transfer(&mut self, instruction: &Instruction) -> Option<Action> {
        let global = &self.planner.target.chip.global_memory_config;
        Some(match *instruction {
            Instruction::Lldi { len, .. } => Action::Move(self.write(len.into())),
            Instruction::Lmv { len, .. } => {
                Action::Move(self.read(len.into()) + self.write(len.into()))
            }
            Instruction::Ld { size, .. } => {
                let size = u64::from(size);
                self.energy.global_memory += global.read_pj(size);
                Action::Load {
                    hop: self.message(Endpoint::Memory, 1),
                    global: Time::from_ns(global.read_ns(size)),
                    write: self.write(size),
                }
            }
            Instruction::St { size, .. } => {
                let size = u64::from(size);
                self.energy.global_memory += global.write_pj(size);
                Action::Store {
                    read: self.read(size),
                    payload: self.message(Endpoint::Memory, size),
                    global: Time::from_ns(global.write_ns(size)),
                }
            }
            Instruction::Send { core, size, .. } => Action::Send {
                peer: self.position(core),
                hop: self.message(core.into(), 1),
                read: self.read(size.into()),
                payload: self.message(core.into(), size.into()),
            },
            Instruction::Recv { core, size, .. } => Action::Recv {
                peer: self.position(core),
                hop: self.message(core.into(), 1),
                write: self.write(size.into()),
            },
            Instruction::Sync { core, event } => Action::Sync {
                peer: self.position(core),
                hop: self.message(core.into(), 1),
                event,
            },
            Instruction::Wait { event, value } => Action::Wait { event, value },
            _ => return None,
        })
    }

    fn position(&self, core: CoreId) -> u32 {
        let position = self.planner.program.position(core);
        position.expect("the program was checked to have every peer") as u32
    }

    fn read(&mut self, bytes: u64) -> Time {
        let memory = &self.planner.target.chip.core_config.local_memory_config;
        self.energy.local_memory += memory.read_pj(bytes);
        Time::from_ns(memory.read_ns(bytes))
    }

    fn write(&mut self, bytes: u64) -> Time {
        let memory = &self.planner.target.chip.core_config.local_memory_config;
        self.energy.local_memory += memory.write_pj(bytes);
        Time::from_ns(memory.write_ns(bytes))
    }

    /// The program was checked to use only pairs that the NoC table has.
    fn message(&mut self, to: Endpoint, bytes: u64) -> Time {
        let target = self.planner.target;
        self.energy.network += target.net_pj(self.core.core, to, bytes);
        Time::from_ns(target.net_ns(self.core.core, to, bytes).unwrap_or(0.0))
    }
}
