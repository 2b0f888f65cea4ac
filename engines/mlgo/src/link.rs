//! Linking a program from its modules' objects and its other inputs, to measure it.

mod arguments;
mod inputs;

use std::fs::{self, File};
use std::path::Path;
use std::{io, mem};

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember};
use object::elf::SHF_ALLOC;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol};

use crate::hash::Symbol;
use crate::process::{Process, ProcessLimits};
use crate::usage::{LinkMode, Linkage};
use crate::{Cause, Error, Toolchain, layout, session};
pub(crate) use arguments::{Argument, parse};
pub use arguments::{CheckedLink, check};
pub use inputs::{LinkError, Modules, resolve};
pub(crate) use inputs::{NamedFile, expand_response_files, file_name, find_library, members};

/// A corpus has its program's links in files with this ending.
pub const ENDING: &str = "link";
const PROGRAM: &str = "program";
const ARGUMENTS: &str = "arguments";

/// A link that names nothing on the machine that it came from.
#[derive(Clone, Debug, Default)]
pub struct Link<F> {
    /// Clang's, with the inputs by their names.
    pub arguments: Vec<String>,
    pub inputs: Vec<Input<F>>,
}

#[derive(Clone, Debug)]
pub struct Input<F> {
    /// A number, a slash and the file's own name, which linker scripts and programs may refer to.
    pub name: String,
    pub is_archive: bool,
    /// An archive's with their names, or the file itself.
    pub members: Vec<(String, Member<F>)>,
}

#[derive(Clone, Debug)]
pub enum Member<F> {
    /// By its number in the corpus.
    Module(usize),
    File(F),
}

impl<F> Input<F> {
    /// Each with whether it is in an archive.
    pub fn modules(&self) -> impl Iterator<Item = (usize, bool)> {
        self.members.iter().filter_map(|(_, member)| match member {
            Member::Module(number) => Some((*number, self.is_archive)),
            Member::File(_) => None,
        })
    }
}

/// A link whose inputs are in its folder.
pub struct Prepared<'a> {
    folder: &'a Path,
    mode: LinkMode,
    needs_cxx: bool,
}

pub struct Linked {
    pub program: Vec<u8>,
    /// Of all that is loaded from the program's file: `text` and `data` as `size` prints them.
    pub size: u64,
    pub linkage: Linkage,
}

impl CheckedLink {
    /// Writes the inputs into an empty folder, which is all that clang needs to write.
    pub fn prepare<'a, F>(
        &self,
        inputs: &[Input<F>],
        content: impl Fn(&Member<F>) -> io::Result<Vec<u8>>,
        folder: &'a Path,
    ) -> io::Result<Prepared<'a>> {
        let mut needs_cxx = false;
        for input in inputs {
            let members = input
                .members
                .iter()
                .map(|(name, it)| Ok((name.clone(), content(it)?)));
            let mut members: Vec<_> = members.collect::<io::Result<_>>()?;
            needs_cxx |=
                self.language_is_open && members.iter().any(|(_, it)| uses_cxx_runtime(it));
            let path = folder.join(&input.name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            match members.as_mut_slice() {
                [(_, file)] if !input.is_archive => fs::write(path, mem::take(file))?,
                _ => write_archive(&path, members)?,
            }
        }
        // A large program's arguments are too many for a command line.
        fs::write(folder.join(ARGUMENTS), response_file(&self.arguments))?;
        Ok(Prepared {
            folder,
            mode: self.mode,
            needs_cxx,
        })
    }
}

impl Prepared<'_> {
    pub fn run(self, toolchain: &Toolchain, limits: ProcessLimits) -> Result<Linked, Error> {
        let (mut command, folder) = (toolchain.command(), self.folder);
        command.args(self.needs_cxx.then_some("--driver-mode=g++"));
        command.args([&format!("@{ARGUMENTS}"), "-o", PROGRAM]);
        Process::start("the link", command, folder, limits)?.finish()?;
        measure(session::read_output(&folder.join(PROGRAM))?, self.mode)
    }
}

/// One argument on each line, as clang reads them after `@`.
pub(crate) fn response_file(arguments: &[String]) -> String {
    let line =
        |word: &String| match word.contains(|c: char| c.is_whitespace() || "\"'\\#".contains(c)) {
            true => format!("\"{}\"\n", word.replace('\\', "\\\\").replace('"', "\\\"")),
            false => format!("{word}\n"),
        };
    arguments.iter().map(line).collect()
}

pub(crate) fn write_archive(path: &Path, members: Vec<NamedFile>) -> io::Result<()> {
    let member = |(name, content): NamedFile| {
        NewArchiveMember::new(content, &DEFAULT_OBJECT_READER, file_name(&name).to_owned())
    };
    let members = Vec::from_iter(members.into_iter().map(member));
    let mut file = File::create(path)?;
    ar_archive_writer::write_archive_to_stream(&mut file, &members, ArchiveKind::Gnu, false, None)
}

fn uses_cxx_runtime(object: &[u8]) -> bool {
    object::File::parse(object).is_ok_and(|file| {
        let imports = file.symbols().filter(|symbol| symbol.is_undefined());
        let mut names = imports.filter_map(|symbol| symbol.name().ok());
        names.any(|name| name.starts_with("_Z") || name.starts_with("__gxx_"))
    })
}

fn measure(program: Vec<u8>, mode: LinkMode) -> Result<Linked, Error> {
    let file = object::File::parse(program.as_slice())
        .map_err(|_| Cause::Error.error("the program is not ELF, so Kiln cannot measure it"))?;
    let loaded = file
        .sections()
        .filter(|section| layout::has(section, SHF_ALLOC));
    let size = loaded
        .filter_map(|section| Some(section.file_range()?.1))
        .sum();
    let defined = |symbol: object::Symbol| {
        (symbol.name_bytes().ok().map(Symbol::of)).filter(|_| !symbol.is_undefined())
    };
    let linkage = Linkage {
        mode: LinkMode {
            fixed_address: file.kind() == ObjectKind::Executable,
            ..mode
        },
        kept: file.symbols().filter_map(defined).collect(),
        exported: file.dynamic_symbols().filter_map(defined).collect(),
    };
    Ok(Linked {
        program,
        size,
        linkage,
    })
}
