//! Compiling one module, as often as wanted, with the inlining decisions made here.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use crate::channel::{self, Channel, Site, Sites};
use crate::flags::{self, CheckedCommand};
use crate::process::{Process, ProcessLimits};
use crate::{Cause, Error, size};

/// The heuristic's own answer for a site.
pub(crate) const DEFAULT: &str = "inlining_default";
const BLOCK_COUNT: &str = "callee_basic_block_count";

const BITCODE: &str = "module.bc";
const INDEX: &str = "module.thinlto.bc";
const OBJECT: &str = "module.o";

/// One call, which the heuristic inlines, of a function with several blocks.
const PROBE: &str = "
define internal void @callee(i1 %if, ptr %to) {
  br i1 %if, label %then, label %end
then:
  store volatile i8 0, ptr %to
  br label %end
end:
  ret void
}
define void @caller(i1 %if, ptr %to) {
  call void @callee(i1 %if, ptr %to)
  ret void
}";

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub clang: PathBuf,
    /// Runs clang, given its path and arguments.
    pub launcher: Option<PathBuf>,
    /// Without it, ELF objects are measured by the same rule here, which saves a process.
    pub llvm_size: Option<PathBuf>,
    pub default_slot: DefaultSlot,
}

/// Where a clang puts the heuristic's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultSlot {
    Own,
    /// Over the callee's block count, as clang 19 does. The true count takes a second run.
    BlockCount,
}

pub struct Module<'a> {
    pub bitcode: &'a [u8],
    pub thinlto_index: Option<&'a [u8]>,
    pub command: CheckedCommand,
}

pub struct Session<'a> {
    toolchain: &'a Toolchain,
    folder: &'a Path,
    limits: ProcessLimits,
    arguments: Vec<String>,
    /// How often clang has been started.
    pub(crate) runs: u32,
}

pub(crate) struct Compiled {
    pub sites: Sites,
    pub object: Vec<u8>,
    pub size: u64,
}

impl Toolchain {
    /// Finds out by a trial, in an empty folder, where this clang reports its default.
    pub fn probe(&self, folder: &Path) -> Result<DefaultSlot, Error> {
        let command = ["-cc1", "-emit-obj", "-Oz"].map(str::to_owned);
        let module = Module {
            bitcode: PROBE.as_bytes(),
            thinlto_index: None,
            command: flags::check(&command, &[], &[]).map_err(Error::Module)?,
        };
        let limits = ProcessLimits {
            time: Duration::from_secs(60),
            memory_bytes: u64::MAX,
        };
        let mut session = Session::open(self, &module, folder, limits)?;
        let sites = session.run_clang(true, |_| Some(true))?.0;
        let found = (sites.iter().next()).map(|site| (site.get(DEFAULT), site.get(BLOCK_COUNT)));
        match found {
            Some((1, 2..)) => Ok(DefaultSlot::Own),
            Some((0, 1)) => Ok(DefaultSlot::BlockCount),
            _ => Err(Cause::Error.error("it does not report its own inlining decisions")),
        }
    }
}

impl<'a> Session<'a> {
    /// `folder` is empty, and is all that clang needs to read and write.
    pub fn open(
        toolchain: &'a Toolchain,
        module: &Module,
        folder: &'a Path,
        limits: ProcessLimits,
    ) -> io::Result<Self> {
        fs::write(folder.join(BITCODE), module.bitcode)?;
        Channel::create(folder)?;
        let mut arguments = module.command.arguments().to_vec();
        let mut for_llvm = vec![
            "-enable-ml-inliner=release".to_owned(),
            format!("-inliner-interactive-channel-base={}", channel::BASE),
            // By default clang stops asking once the module has doubled, which its heuristic does not.
            "-ml-advisor-size-increase-threshold=1000".to_owned(),
        ];
        if let Some(index) = module.thinlto_index {
            fs::write(folder.join(INDEX), index)?;
            arguments.push(format!("-fthinlto-index={INDEX}"));
            for_llvm.push("-thinlto-assume-merged".to_owned());
        }
        arguments.extend(
            for_llvm
                .into_iter()
                .flat_map(|flag| ["-mllvm".into(), flag]),
        );
        arguments.extend(["-x", "ir", BITCODE, "-o", OBJECT].map(str::to_owned));
        Ok(Self {
            toolchain,
            folder,
            limits,
            arguments,
            runs: 0,
        })
    }

    /// Compiles the module, unless `advise` gives up. Block counts may be unknown, and so 0, until
    /// [`Self::complete`].
    pub(crate) fn compile(
        &mut self,
        mut advise: impl FnMut(Site) -> Option<bool>,
    ) -> Result<Option<Compiled>, Error> {
        let slot = self.toolchain.default_slot;
        let (sites, finished) = self.run_clang(true, |sites| {
            let index = sites.answers.len();
            if slot == DefaultSlot::BlockCount {
                sites.set(index, DEFAULT, sites.site(index).get(BLOCK_COUNT));
                sites.set(index, BLOCK_COUNT, 0);
            }
            advise(sites.site(index))
        })?;
        if !finished {
            return Ok(None);
        }
        let object = self.take_object()?;
        let size = match &self.toolchain.llvm_size {
            Some(program) => size::ask(program, OBJECT, self.folder, self.limits)?,
            None => size::of_elf(&object)?,
        };
        fs::remove_file(self.folder.join(OBJECT))?;
        Ok(Some(Compiled {
            sites,
            object,
            size,
        }))
    }

    /// Fills in the block counts that clang overwrote. The same answers give the same sites, and
    /// the run is stopped at the last of them, before code generation.
    pub(crate) fn complete(&mut self, sites: &mut Sites) -> Result<(), Error> {
        if self.toolchain.default_slot == DefaultSlot::Own || sites.answers.is_empty() {
            return Ok(());
        }
        let last = sites.answers.len() - 1;
        let (_, finished) = self.run_clang(false, |replayed| {
            let index = replayed.answers.len();
            sites.set(index, BLOCK_COUNT, replayed.site(index).get(BLOCK_COUNT));
            (index < last).then(|| sites.answers[index])
        })?;
        match finished {
            true => Err(Cause::Error.error("clang offered fewer call sites in its second run")),
            false => Ok(()),
        }
    }

    /// Runs clang once. Returns the sites, and whether it ran to its end.
    fn run_clang(
        &mut self,
        with_default: bool,
        advise: impl FnMut(&mut Sites) -> Option<bool>,
    ) -> Result<(Sites, bool), Error> {
        let Toolchain {
            clang, launcher, ..
        } = self.toolchain;
        let mut command = Command::new(launcher.as_ref().unwrap_or(clang));
        command.args(launcher.as_ref().map(|_| clang));
        command.args(&self.arguments);
        if with_default {
            command.args(["-mllvm", "-inliner-interactive-include-default"]);
        }
        let channel = Channel::open(self.folder)?;
        let clang = Process::start("clang", command, self.folder, self.limits)?;
        self.runs += 1;
        let mut sites = Sites::default();
        let finished = channel.serve(&clang, &mut sites, advise)?;
        if finished {
            clang.finish()?;
        }
        Ok((sites, finished))
    }

    fn take_object(&self) -> Result<Vec<u8>, Error> {
        let path = self.folder.join(OBJECT);
        match path.symlink_metadata().is_ok_and(|facts| facts.is_file()) {
            true => Ok(fs::read(path)?),
            false => Err(Cause::Error.error("clang succeeded, but wrote no object")),
        }
    }
}
