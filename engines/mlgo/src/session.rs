//! Compiling one module, as often as wanted, with the inlining decisions made here.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::channel::{Asking, Channel};
use crate::flags::{self, CheckedCommand, Edits};
use crate::policy::Traits;
use crate::process::{Process, ProcessLimits};
use crate::remarks::{self, Call};
use crate::sites::{BLOCK_COUNT, DEFAULT, Sites};
use crate::{Cause, Error, Policy, size};

const BITCODE: &str = "module.bc";
const INDEX: &str = "module.thinlto.bc";
const OBJECT: &str = "module.o";
const CHANNEL: &str = "channel";
const REMARKS: &str = "remarks.yaml";

/// One call, which the heuristic inlines, of a function with several blocks.
pub(crate) const PROBE: &str = "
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    asking: Asking,
    pub(crate) traits: Traits,
    /// How often clang has been started.
    pub(crate) runs: u32,
}

pub(crate) struct Compiled {
    pub sites: Sites,
    pub object: Vec<u8>,
    /// By the rule of `llvm-size`.
    pub size: u64,
}

impl Module<'_> {
    /// By its source's name or, if the command has none, by the mangled names in its bitcode.
    fn is_cxx(&self) -> bool {
        let mut arguments = self.command.arguments().iter();
        match arguments
            .find(|word| *word == "-main-file-name")
            .and(arguments.next())
        {
            Some(source) => !flags::is_c(source),
            None => (self.bitcode.windows(4)).any(|bytes| bytes == b"_ZNS" || bytes == b"_ZNK"),
        }
    }
}

/// What a trial finds out about a clang.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Abilities {
    pub default_slot: DefaultSlot,
    pub features: Vec<String>,
}

impl Abilities {
    /// From the sites of [`PROBE`]. Nothing, if clang did not report its own decision.
    pub(crate) fn of_probe(sites: Sites) -> Option<Self> {
        let site = sites.iter().next()?;
        let default_slot = match (site.get(DEFAULT), site.get(BLOCK_COUNT)) {
            (1, 2..) => DefaultSlot::Own,
            (0, 1) => DefaultSlot::BlockCount,
            _ => return None,
        };
        Some(Self {
            default_slot,
            features: sites.features,
        })
    }
}

impl Toolchain {
    /// Tries this clang out, in an empty folder.
    pub fn probe(&self, folder: &Path) -> Result<Abilities, Error> {
        let command = ["-cc1", "-emit-obj", "-Oz"].map(str::to_owned);
        let module = Module {
            bitcode: PROBE.as_bytes(),
            thinlto_index: None,
            command: flags::check(&command, &Edits::default()).map_err(Error::Module)?,
        };
        let limits = ProcessLimits {
            time: Duration::from_secs(60),
            memory_bytes: u64::MAX,
        };
        let mut session = Session::open(self, &module, folder, limits)?;
        let sites = session.run_clang(session.asking, |_| Some(true))?.0;
        Abilities::of_probe(sites)
            .ok_or_else(|| Cause::Error.error("it does not report its own inlining decisions"))
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(self.launcher.as_ref().unwrap_or(&self.clang));
        command.args(self.launcher.as_ref().map(|_| &self.clang));
        command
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
        Channel::create_fifos(&folder.join(CHANNEL))?;
        let mut arguments = module.command.arguments().to_vec();
        let traits = Traits::of(
            &arguments,
            module.is_cxx() && module.thinlto_index.is_none(),
        );
        if let Some(index) = module.thinlto_index {
            fs::write(folder.join(INDEX), index)?;
            arguments.push(format!("-fthinlto-index={INDEX}"));
            arguments.extend(["-mllvm", "-thinlto-assume-merged"].map(str::to_owned));
        }
        arguments.extend(["-x", "ir", BITCODE, "-o", OBJECT].map(str::to_owned));
        Ok(Self {
            toolchain,
            folder,
            limits,
            arguments,
            asking: Asking::AS_HEURISTIC,
            traits,
            runs: 0,
        })
    }

    /// Has later compiles tell which function each site calls, for [`Self::calls`].
    pub(crate) fn name_sites(&mut self) {
        let prefix = (self.arguments[0] != "-cc1").then_some("-Xclang");
        let flags = [
            "-opt-record-file",
            REMARKS,
            "-opt-record-passes",
            remarks::PASS,
        ];
        let flags = flags.map(|flag| prefix.into_iter().chain([flag]));
        (self.arguments).extend(flags.into_iter().flatten().map(str::to_owned));
    }

    /// The names of the last compile's sites.
    pub(crate) fn calls(&self, sites: &Sites) -> Result<Vec<Call>, Error> {
        let remarks = io::BufReader::new(fs::File::open(self.folder.join(REMARKS))?);
        remarks::calls(remarks, sites)?
            .ok_or_else(|| Cause::Error.error("clang's remarks do not match its questions"))
    }

    /// Whether [`Self::complete`] runs clang.
    pub(crate) fn needs_second_run(&self) -> bool {
        self.toolchain.default_slot == DefaultSlot::BlockCount
    }

    /// Compiles the module as the policy decides.
    pub(crate) fn follow(&mut self, policy: &Policy) -> Result<Compiled, Error> {
        self.asking = Asking {
            with_default: !(self.needs_second_run() && policy.needs(BLOCK_COUNT)),
            bounded: policy.is_bounded(),
        };
        let mut advisor = policy.advisor(self.traits);
        let compiled = self.compile(|sites| Some(advisor.score(sites) > 0.0))?;
        compiled.ok_or_else(|| Cause::Error.error("clang was stopped early"))
    }

    /// Compiles the module, unless `advise` gives up. With clang 19, one feature is unknown until
    /// [`Self::complete`].
    pub(crate) fn compile(
        &mut self,
        mut advise: impl FnMut(&Sites) -> Option<bool>,
    ) -> Result<Option<Compiled>, Error> {
        let misplaced = self.needs_second_run() && self.asking.with_default;
        let (sites, finished) = self.run_clang(self.asking, |sites| {
            if misplaced {
                sites.move_misplaced_default();
            }
            advise(sites)
        })?;
        if !finished {
            return Ok(None);
        }
        let object = read_output(&self.folder.join(OBJECT))?;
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

    /// Clang 19 gives either the block counts or the heuristic's answers, so this asks for the
    /// other. The same answers give the same sites, and the run is stopped at the last of them,
    /// before code generation.
    pub(crate) fn complete(&mut self, sites: &mut Sites) -> Result<(), Error> {
        if !self.needs_second_run() || sites.answers.is_empty() {
            return Ok(());
        }
        let asking = Asking {
            with_default: !self.asking.with_default,
            ..self.asking
        };
        let last = sites.answers.len() - 1;
        let (mut other, finished) = self.run_clang(asking, |other| {
            if asking.with_default {
                other.move_misplaced_default();
            }
            let index = other.answers.len();
            (index < last).then(|| sites.answers[index])
        })?;
        if finished {
            return Err(Cause::Error.error("clang offered fewer call sites in its second run"));
        }
        other.answers.push(sites.answers[last]);
        if asking.with_default {
            std::mem::swap(sites, &mut other);
        }
        for (index, site) in other.iter().enumerate() {
            sites.set(index, BLOCK_COUNT, site.get(BLOCK_COUNT));
        }
        Ok(())
    }

    /// Runs clang once. Returns the sites, and whether it ran to its end.
    fn run_clang(
        &mut self,
        asking: Asking,
        advise: impl FnMut(&mut Sites) -> Option<bool>,
    ) -> Result<(Sites, bool), Error> {
        let mut command = self.toolchain.command();
        command.args(&self.arguments);
        for option in asking.options(CHANNEL) {
            command.args(["-mllvm", &option]);
        }
        let channel = Channel::open_fifos(&self.folder.join(CHANNEL))?;
        let clang = Process::start("clang", command, self.folder, self.limits)?;
        self.runs += 1;
        let mut sites = Sites::default();
        let served = channel.serve(|source| clang.until_readable(source), &mut sites, advise);
        let finished = served.map_err(|error| clang.explain(error))?;
        if finished {
            clang.finish()?;
        }
        Ok((sites, finished))
    }
}

/// A link that clang has left in its place is not followed.
pub(crate) fn read_output(path: &Path) -> Result<Vec<u8>, Error> {
    match path.symlink_metadata().is_ok_and(|facts| facts.is_file()) {
        true => Ok(fs::read(path)?),
        false => Err(Cause::Error.error("clang succeeded, but wrote no object")),
    }
}
