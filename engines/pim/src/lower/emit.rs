//! Turns one core's steps into instructions.

use kiln_pim_machine::isa::{Instruction, Reg, VectorOp};
use rustc_hash::FxHashMap;

use super::allocate::Buffer;
use super::global::GlobalMap;
use crate::kernel::{Code, Context};
use crate::layout::{Place, Role, TileId};
use crate::mapping::PartId;
use crate::realise::{Global, Realised, Step};
use crate::tile::Tiling;

const LOCAL: Reg = Reg(0);
const SUM: Reg = Reg(1);
/// The high half of a global address. The low half is in the next register.
const GLOBAL: Reg = Reg(2);

pub(crate) struct Emitter<'a> {
    pub context: &'a Context<'a>,
    pub tiling: &'a Tiling,
    pub realised: &'a Realised,
    pub globals: &'a GlobalMap,
}

struct Stream<'a> {
    emitter: &'a Emitter<'a>,
    instructions: Vec<Instruction>,
    addresses: FxHashMap<Place, usize>,
    first_groups: FxHashMap<PartId, u32>,
}

impl Emitter<'_> {
    /// `parts` are those of the core, in the order of their groups.
    pub(crate) fn emit(
        &self,
        steps: &[Step],
        buffers: &[Buffer],
        parts: &[PartId],
    ) -> Vec<Instruction> {
        let first_groups = parts.iter().scan(0, |next, &part| {
            let first =
                std::mem::replace(next, *next + self.tiling.parts[part].groups.len() as u32);
            Some((part, first))
        });
        // The simulators start with widths other than 8.
        let instructions = vec![Instruction::Setbw { ibiw: 8, obiw: 8 }];
        let mut stream = Stream {
            emitter: self,
            instructions,
            addresses: FxHashMap::default(),
            first_groups: first_groups.collect(),
        };
        let mut buffers = buffers.iter().peekable();
        for (index, &step) in steps.iter().enumerate() {
            while let Some(buffer) = buffers.next_if(|buffer| *buffer.steps.start() == index) {
                stream.addresses.insert(buffer.place, buffer.address);
            }
            stream.step(step);
        }
        stream.instructions
    }
}

impl Stream<'_> {
    fn step(&mut self, step: Step) {
        let Emitter {
            tiling, realised, ..
        } = self.emitter;
        let size = |tile| tiling.tile(tile).stored_bytes() as u32;
        let landing = |tile, add| {
            if add || tiling.unpacking(tile).is_some() {
                Place::Scratch
            } else {
                Place::Tile(tile)
            }
        };
        let instruction = match step {
            Step::Run(task) => {
                let task = &tiling.tasks[task];
                return self.splice(self.emitter.context.assemble(&task.kernel), task.part());
            }
            Step::Clear(tile) => Instruction::Lldi {
                rd: self.local(LOCAL, Place::Tile(tile)),
                imm: 0,
                len: size(tile),
            },
            Step::Load { tile, from, add } => Instruction::Ld {
                rd: self.local(LOCAL, landing(tile, add)),
                rs1: self.global(tile, from),
                size: size(tile),
            },
            Step::Store { tile, to } => Instruction::St {
                rd: self.global(tile, to),
                rs1: self.local(LOCAL, Place::Tile(tile)),
                size: size(tile),
            },
            Step::Send { tile, to } => Instruction::Send {
                rs1: self.local(LOCAL, Place::Tile(tile)),
                core: realised.cores[to].id,
                size: size(tile),
            },
            Step::Recv { tile, from, add } => Instruction::Recv {
                rd: self.local(LOCAL, landing(tile, add)),
                core: realised.cores[from].id,
                size: size(tile),
            },
            Step::Signal { to, event } => Instruction::Sync {
                core: realised.cores[to].id,
                event: event.register,
            },
            Step::Wait { event, count } => Instruction::Wait {
                event: event.register,
                value: count,
            },
        };
        self.instructions.push(instruction);
        if let Step::Load { tile, .. } = step
            && tiling.unpacking(tile).is_some()
        {
            self.splice(self.emitter.context.unpack(tile), None);
        }
        if let Step::Load {
            tile, add: true, ..
        }
        | Step::Recv {
            tile, add: true, ..
        } = step
        {
            let sum = self.local(SUM, Place::Tile(tile));
            let add = Instruction::Vector {
                op: VectorOp::Vvadd,
                rd: sum,
                rs1: sum,
                rs2: LOCAL,
                len: size(tile) / 4,
            };
            self.instructions
                .extend([Instruction::Setbw { ibiw: 32, obiw: 32 }, add]);
        }
    }

    fn splice(&mut self, mut code: Code, part: Option<PartId>) {
        for (index, place) in code.relocations {
            if let Instruction::Sldi { imm, .. } = &mut code.instructions[index] {
                *imm += self.addresses[&place] as i32;
            }
        }
        for instruction in &mut code.instructions {
            if let (Instruction::Mvmul { group, .. }, Some(part)) = (instruction, part) {
                *group += self.first_groups[&part];
            }
        }
        self.instructions.append(&mut code.instructions);
    }

    fn local(&mut self, rd: Reg, place: Place) -> Reg {
        self.instructions.push(Instruction::Sldi {
            rd,
            imm: self.addresses[&place] as i32,
        });
        rd
    }

    fn global(&mut self, tile: TileId, location: Global) -> Reg {
        let address = self
            .emitter
            .globals
            .address(self.emitter.tiling.tile(tile), location);
        let halves = [(GLOBAL, address >> 32), (Reg(GLOBAL.0 + 1), address)];
        self.instructions
            .extend(halves.map(|(rd, half)| Instruction::Sldi {
                rd,
                imm: half as i32,
            }));
        GLOBAL
    }
}

/// The number of instructions that a step becomes.
pub(crate) fn step_length(tiling: &Tiling, step: Step) -> usize {
    let merging = |add| if add { 3 } else { 0 };
    match step {
        Step::Run(task) => tiling.tasks[task].instructions,
        Step::Load { tile, add, .. } => {
            4 + merging(add) + tiling.unpacking(tile).map_or(0, |code| code.length)
        }
        Step::Store { .. } => 4,
        Step::Recv { add, .. } => 2 + merging(add),
        Step::Clear(_) | Step::Send { .. } => 2,
        Step::Signal { .. } | Step::Wait { .. } => 1,
    }
}

/// Whether there are instructions for a step.
pub(crate) fn has_code(tiling: &Tiling, step: Step) -> bool {
    let is_sized = |tile| i32::try_from(tiling.tile(tile).bytes).is_ok();
    let has_home = |tile| !matches!(tiling.tile(tile).role, Role::Plain | Role::Sum);
    let suits = match step {
        Step::Load {
            tile, add: true, ..
        }
        | Step::Recv {
            tile, add: true, ..
        } => tiling.tile(tile).role == Role::Sum,
        Step::Load {
            tile,
            from: Global::Home,
            ..
        }
        | Step::Store {
            tile,
            to: Global::Home,
        } => has_home(tile),
        _ => true,
    };
    suits && step.tiles(tiling).all(is_sized)
}
