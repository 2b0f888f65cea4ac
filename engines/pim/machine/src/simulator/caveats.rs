//! What can be seen in a program itself that pimsim-nn gets wrong.

use super::Mode;
use crate::isa::{CoreProgram, Instruction, Program};
use crate::listing::Quirk;
use crate::target::Target;

/// A sentence for each kind of flaw, about its first instance.
pub(crate) fn of(
    program: &Program,
    quirks: &[Vec<Quirk>],
    target: &Target,
    mode: Mode,
) -> Vec<String> {
    let hang = program.cores.iter().find_map(|core| hang(core, mode));
    let power = &target.chip.core_config.power;
    let registers_matter = target.rob_size() > 1 || power.scalar_dynamic_power > 0.0;
    let mut cores = program.cores.iter().filter(|_| registers_matter);
    let negative = program.cores.iter().zip(quirks).find_map(negative_length);
    [hang, negative, cores.find_map(runaway_scalar)]
        .into_iter()
        .flatten()
        .collect()
}

fn negative_length((core, quirks): (&CoreProgram, &Vec<Quirk>)) -> Option<String> {
    let index = quirks.iter().find(|it| it.was_negative)?.instruction;
    Some(format!(
        "core {}, instruction {index} has a negative length, which is timed as 0; pimsim-nn does \
         the same for a small one, and waits for a negative time otherwise",
        core.core.0
    ))
}

fn hang(core: &CoreProgram, mode: Mode) -> Option<String> {
    let flaw = match (mode, &*core.instructions) {
        (Mode::OnePass, [.., last]) if last.unit().is_none() => {
            "finish, as it ends with a scalar instruction or setbw"
        }
        (Mode::Repeat, [_]) => "repeat, as it has only one instruction",
        _ => return None,
    };
    Some(format!(
        "in pimsim-nn core {} would never {flaw}",
        core.core.0
    ))
}

/// pimsim-nn runs a scalar again in every cycle that it is held in decode. That is harmless unless
/// the scalar reads the register that it writes.
fn runaway_scalar(core: &CoreProgram) -> Option<String> {
    let feeds_itself = |instruction: &Instruction| {
        let [rd, sources @ ..] = instruction.registers();
        instruction.unit().is_none() && rd.is_some() && sources.contains(&rd)
    };
    let index = core.instructions.iter().position(feeds_itself)?;
    Some(format!(
        "core {}, instruction {index} ({}) updates a register from itself; pimsim-nn repeats such \
         instructions while the core stalls, so its hazards and scalar energy will differ from these",
        core.core.0, core.instructions[index]
    ))
}
