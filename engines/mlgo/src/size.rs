//! An object's size as MLGO counts it: the `text` column of `llvm-size`, which is code, read-only
//! data and unwind tables. Tuning counts [what the linker keeps](crate::usage) instead.

use std::path::Path;
use std::process::Command;

use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE};
use object::{Object, ObjectSection};

use crate::layout::has;
use crate::process::{Process, ProcessLimits};
use crate::{Cause, Error};

pub(crate) fn of_elf(object: &[u8]) -> Result<u64, Error> {
    let object = object::File::parse(object).map_err(|_| {
        Cause::Error.error("its object is not ELF; give the worker an llvm-size to measure it")
    })?;
    let text = object.sections().filter(|section| {
        has(section, SHF_ALLOC) && (has(section, SHF_EXECINSTR) || !has(section, SHF_WRITE))
    });
    Ok(text.fold(0, |sum, section| section.size().saturating_add(sum)))
}

pub(crate) fn ask(
    llvm_size: &Path,
    object: &str,
    folder: &Path,
    limits: ProcessLimits,
) -> Result<u64, Error> {
    let mut command = Command::new(llvm_size);
    command.arg(object);
    let table = Process::start("llvm-size", command, folder, limits)?.finish()?;
    let size = || {
        table
            .lines()
            .nth(1)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    size().ok_or_else(|| {
        Cause::Error.error(format!(
            "llvm-size printed no size: {:?}",
            format!("{table:.200}")
        ))
    })
}
