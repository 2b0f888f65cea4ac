//! A worker's clang, with its launcher and `llvm-size`, and how a job is held to one of them.

use std::path::{Path, PathBuf};

use kiln_mlgo::{Abilities, DefaultSlot, Error, Toolchain};
use kiln_proto::Digest;
use kiln_proto::v1::{CorpusStep, Failure, FailureClass, LogLevel};

use crate::confine::{self, Confinement};
use crate::context::Context;
use crate::error::Unavailable;
use crate::tools::{CLANG, LAUNCHER, LLVM_SIZE, Toolbox};

/// Workers with the same value of this label compile alike.
pub(crate) const LABEL: &str = "toolchain";

/// Such as `clang-22.1.8-0a1b2c3d`.
pub(crate) fn label(toolbox: &Toolbox) -> Option<String> {
    let mut words = toolbox.tools.get(CLANG)?.version.split_whitespace();
    let number = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let versions =
        [CLANG, LAUNCHER, LLVM_SIZE].map(|name| Some(toolbox.tools.get(name)?.full_version()));
    let digest = Digest::of(format!("{versions:?}")).to_string();
    Some(format!(
        "clang-{:.20}-{digest:.12}",
        number.unwrap_or("unknown")
    ))
}

pub(crate) fn of(toolbox: &Toolbox, misplaced_default: bool) -> Result<Toolchain, Unavailable> {
    let path = |name| toolbox.require(name).map(|tool| PathBuf::from(&tool.path));
    let optional = |name| toolbox.tools.get(name).map(|_| path(name)).transpose();
    Ok(Toolchain {
        clang: path(CLANG)?,
        launcher: optional(LAUNCHER)?,
        llvm_size: optional(LLVM_SIZE)?,
        default_slot: match misplaced_default {
            true => DefaultSlot::BlockCount,
            false => DefaultSlot::Own,
        },
    })
}

/// Clang sees its own files and the one module's folder, so a module cannot touch another's result.
pub(crate) fn confinement(toolbox: &Toolbox, folder: &Path) -> Confinement {
    let tools = [CLANG, LAUNCHER, LLVM_SIZE].map(|name| toolbox.tools.get(name));
    let alone = Confinement::new(toolbox).writing(folder);
    tools
        .into_iter()
        .flatten()
        .fold(alone, Confinement::running)
}

/// A link also needs the system's linkers and libraries, and those that came with clang.
pub(crate) fn link_confinement(toolbox: &Toolbox, folder: &Path) -> Confinement {
    let clang =
        (toolbox.tools.get(CLANG)).and_then(|tool| Path::new(&tool.path).canonicalize().ok());
    let beside = clang
        .iter()
        .flat_map(|path| ["ld.lld", "../lib"].map(|it| path.with_file_name(it)));
    beside.fold(
        confinement(toolbox, folder).with_system(),
        Confinement::reading,
    )
}

/// Tries the toolchain out under `scratch` as a job would use it, or says why it will not do.
pub(crate) fn probe(toolbox: &Toolbox, scratch: &Path) -> Result<Abilities, Unavailable> {
    let (toolchain, clang) = (of(toolbox, false)?, toolbox.require(CLANG)?);
    let untried = |cause| Unavailable::Untried { cause };
    let folder = tempfile::tempdir_in(scratch).map_err(|error| untried(error.to_string()))?;
    let probed = confinement(toolbox, folder.path()).run(|| toolchain.probe(folder.path()));
    let (path, version) = (clang.path.clone(), clang.version.clone());
    probed
        .map_err(|failure| untried(failure.message))?
        .map_err(|error| match error {
            Error::Module(fault) if fault.message.contains("inliner-interactive") => {
                Unavailable::NoInlinerChannel { path, version }
            }
            error => Unavailable::TrialFailed {
                path,
                version,
                cause: error.to_string(),
            },
        })
}

/// The first step of a job, which is held to this worker's toolchain from here on.
pub(crate) fn choose(context: &Context) -> Result<(CorpusStep, Abilities), Failure> {
    let toolbox = &context.toolbox;
    let unusable = |problem| Failure::new(FailureClass::BadInput, problem);
    let abilities = probe(toolbox, &std::env::temp_dir()).map_err(unusable)?;
    if let Err(cause) = confine::support() {
        let warning =
            format!("clang runs unconfined, so use only a corpus that you trust: {cause}");
        context.log(LogLevel::Warning, warning);
    }
    let step = CorpusStep {
        toolchain: label(toolbox).unwrap_or_default(),
        clang_version: toolbox.require(CLANG).map_err(unusable)?.version.clone(),
        misplaced_default: abilities.default_slot == DefaultSlot::BlockCount,
        ..CorpusStep::default()
    };
    Ok((step, abilities))
}
