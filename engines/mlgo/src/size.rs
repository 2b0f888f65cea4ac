//! An object's size as MLGO counts it: the `text` column of `llvm-size`, which is code, read-only
//! data and unwind tables.

use std::path::Path;
use std::process::Command;

use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE};
use object::{Object, ObjectSection, SectionFlags};

use crate::process::{Process, ProcessLimits};
use crate::{Cause, Error};

pub(crate) fn of_elf(object: &[u8]) -> Result<u64, Error> {
    let object = object::File::parse(object).map_err(|_| {
        Cause::Error.error("its object is not ELF; give the worker an llvm-size to measure it")
    })?;
    let is_text = |flags| {
        let has = |flag: u32| matches!(flags, SectionFlags::Elf { sh_flags } if sh_flags & u64::from(flag) != 0);
        has(SHF_ALLOC) && (has(SHF_EXECINSTR) || !has(SHF_WRITE))
    };
    let text = object.sections().filter(|section| is_text(section.flags()));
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
