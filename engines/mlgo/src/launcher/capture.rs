//! Adding the modules and links of a normal build to a corpus, while other commands do so too.

mod program;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use object::elf::{FileHeader32, FileHeader64, SHF_EXCLUDE};
use object::read::elf::FileHeader;
use object::{Endian, Endianness, Object, ObjectSection};
use serde::{Deserialize, Serialize};

use super::Error;
use super::command::{Action, Command, Lto};
use crate::extract::{self, DESCRIPTION};
use crate::flags::lists::List;
use crate::report::write_nested;

const LOCK: &str = ".lock";
/// Autoconf, CMake and Meson try the compiler out, with one of these in the output's path.
const TRIALS: List = List(
    "conftest conftest.o CMakeTmp CMakeScratch CompilerIdC CompilerIdCXX meson-private output.obj \
     output.exe",
);

#[derive(Default, Serialize, Deserialize)]
struct Description {
    has_thinlto: bool,
    modules: BTreeSet<String>,
    #[serde(default)]
    links: BTreeSet<String>,
}

pub(super) struct Capture<'a> {
    corpus: &'a Path,
    command: &'a Command<'a>,
    warn: fn(&str),
    /// It is held while the description or a link is written.
    lock: File,
}

impl<'a> Capture<'a> {
    /// Nothing, if the command gives the corpus nothing.
    pub(super) fn start(
        corpus: &'a Path,
        command: &'a Command,
        warn: fn(&str),
    ) -> Result<Option<Self>, Error> {
        let refuse =
            |problem: &str| Error::Usage(format!("--capture {}: {problem}", corpus.display()));
        if corpus.is_relative() {
            return Err(refuse(
                "give an absolute path, since a build changes its folder",
            ));
        }
        let output = std::env::current_dir()?.join(command.output());
        let is_trial = output
            .iter()
            .any(|part| TRIALS.has(&part.to_string_lossy()));
        let lacking = match (command.action, command.lto) {
            _ if is_trial => return Ok(None),
            (Action::Other, _) | (Action::Compile, Lto::Thin | Lto::Full) => return Ok(None),
            _ if !command.seems_clang() => Some("a command of another compiler than clang"),
            (Action::Build, _) => Some("a command that does not make one object with -c"),
            (Action::Link, Lto::Full) => Some("a link with full LTO; build with -flto=thin"),
            (Action::Link, Lto::Thin) if !command.uses_lld() => {
                Some("a ThinLTO link without -fuse-ld=lld")
            }
            _ => None,
        };
        if let Some(what) = lacking {
            warn(&format!("cannot capture {what}"));
            return Ok(None);
        }
        fs::create_dir_all(corpus).map_err(|error| refuse(&error.to_string()))?;
        // The lock is the first file of a capture, so it is there if any of the others is.
        if fs::read_dir(corpus)?.next().is_some() && !corpus.join(LOCK).exists() {
            return Err(refuse(
                "it has other files than a captured corpus; name a new folder",
            ));
        }
        let lock = File::create(corpus.join(LOCK))?;
        Ok(Some(Self {
            corpus,
            command,
            warn,
            lock,
        }))
    }

    pub(super) fn flags(&self) -> Vec<String> {
        match self.command.action {
            Action::Compile => vec!["-Xclang".into(), "-fembed-bitcode=all".into()],
            _ => Vec::new(),
        }
    }

    /// Once the command has succeeded. A link that Kiln does not understand does not fail the build.
    pub(super) fn finish(self) -> io::Result<()> {
        let (output, corpus) = (self.command.output().display(), self.corpus.display());
        let describe = |error| format!("cannot capture {output} in {corpus}: {error}");
        if self.command.action == Action::Compile {
            return self
                .add_module()
                .map_err(|error| io::Error::other(describe(error)));
        }
        self.lock.lock()?;
        let added =
            program::add(&self).and_then(|(name, modules)| self.describe(modules, Some(name)));
        added.unwrap_or_else(|error| (self.warn)(&describe(error)));
        Ok(())
    }

    /// By its path from the folder that the corpus is in.
    fn name(&self, file: &Path) -> io::Result<String> {
        let corpus = self.corpus.canonicalize()?;
        extract::name(corpus.parent().unwrap_or(&corpus), file).map_err(io::Error::other)
    }

    fn add_module(&self) -> io::Result<()> {
        let path = self.command.output();
        let files = match extract::read_embedded(path, false)? {
            Ok(files) => files,
            Err(reason) => {
                (self.warn)(&format!("cannot capture {}: {reason}", path.display()));
                return Ok(());
            }
        };
        let name = self.name(path)?;
        for (ending, content) in files {
            write_nested(&self.corpus.join(format!("{name}.{ending}")), &content)?;
        }
        hide_bitcode(path)?;
        self.lock.lock()?;
        self.describe([name], None)
    }

    /// The lock is held.
    fn describe(
        &self,
        modules: impl IntoIterator<Item = String>,
        link: Option<String>,
    ) -> io::Result<()> {
        let (path, fresh) = (
            self.corpus.join(DESCRIPTION),
            self.corpus.join(".description"),
        );
        let mut description: Description = match path.exists() {
            true => serde_json::from_slice(&fs::read(&path)?)?,
            false => Description::default(),
        };
        let (is_thin, mut modules) = (
            self.command.lto == Lto::Thin,
            modules.into_iter().peekable(),
        );
        if modules.peek().is_some() && is_thin != description.has_thinlto {
            // A corpus has one kind of module. In a ThinLTO link, others are plain inputs.
            if !is_thin {
                return Ok(());
            }
            description = Description::default();
            description.has_thinlto = true;
        }
        if let Some(program) = &link {
            let earlier = program::folder_of_modules(program) + "/";
            description
                .modules
                .retain(|name| !name.starts_with(&earlier));
        }
        description.modules.extend(modules);
        description.links.extend(link);
        fs::write(&fresh, serde_json::to_vec_pretty(&description)?)?;
        fs::rename(fresh, path)
    }
}

/// Tells the linker to leave the embedded bitcode and command out, so that the program is the one
/// that a build without capture gives.
fn hide_bitcode(path: &Path) -> io::Result<()> {
    fn table<H: FileHeader<Endian = Endianness>>(object: &[u8]) -> object::Result<(u64, usize)> {
        let (header, endian) = H::parse(object).and_then(|it| Ok((it, it.endian()?)))?;
        Ok((
            header.e_shoff(endian).into(),
            header.e_shentsize(endian).into(),
        ))
    }
    let mut object = fs::read(path)?;
    let file = object::File::parse(object.as_slice()).map_err(io::Error::other)?;
    let (endian, is_64) = (file.endianness(), file.is_64());
    let sections = [".llvmbc", ".llvmcmd"].map(|name| Some(file.section_by_name(name)?.index().0));
    let table = if is_64 {
        table::<FileHeader64<_>>
    } else {
        table::<FileHeader32<_>>
    };
    let (start, row) = table(&object).map_err(io::Error::other)?;
    // A section's flags follow its name and type. This flag is in their lower half.
    let lower_half = if is_64 && endian.is_big_endian() {
        12
    } else {
        8
    };
    for index in sections.into_iter().flatten() {
        let flags = &mut object[start as usize + index * row + lower_half..];
        (flags.iter_mut().zip(endian.write_u32(SHF_EXCLUDE))).for_each(|(byte, bit)| *byte |= bit);
    }
    // Ccache may have linked the object to its own copy.
    fs::remove_file(path)?;
    fs::write(path, object)
}
