//! The programs that jobs may use: those that the operator names, and those that a worker looks
//! for by itself. Jobs know them by name only.

mod engines;
pub(crate) mod gpus;
mod identity;
pub(crate) mod installation;
mod search;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use prost::Message;

use crate::error::{Error, Result, Unavailable};
use crate::machine;
pub use engines::ENGINES;
use gpus::Gpus;
use installation::Installation;
pub use search::{locate, newest_on_path, search_path};

pub const CLANG: &str = "clang";
pub const LLVM_SIZE: &str = "llvm-size";
/// What clang is started through, such as an emulator. It need not answer `--version`.
pub const LAUNCHER: &str = "launcher";

/// A tool that is looked for if the operator does not name it.
pub struct Known {
    pub name: &'static str,
    find: fn() -> Option<PathBuf>,
    /// Parts of the names of the libraries that do its work, and so belong to its version.
    own_libraries: &'static [&'static str],
    /// How to get it.
    pub remedy: &'static str,
}

pub(crate) const KNOWN: &[Known] = &[Known {
    name: CLANG,
    find: || newest_on_path(CLANG),
    own_libraries: &["LLVM", "clang"],
    remedy: "install clang 19 or later (`apt-get install clang-22`), or name it with `--tools clang=PATH`",
}];

/// What the operator has said about tools.
#[derive(Clone, Debug, Default)]
pub struct ToolSettings {
    /// Each is a path, or a name on PATH.
    pub programs: BTreeMap<String, PathBuf>,
    /// Look for the known tools that are not among them.
    pub search: bool,
    /// Further files and folders that confined tools may read and run.
    pub readable: Vec<PathBuf>,
    /// The programs of `tool` jobs may use the machine's GPUs.
    pub gpus: bool,
    /// Run tools even where they cannot be confined.
    pub allow_unconfined: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Tool {
    /// Absolute, with its links unresolved, since some programs act on their name.
    #[prost(string, tag = "1")]
    pub path: String,
    /// The first line of its answer to `--version`.
    #[prost(string, tag = "2")]
    pub version: String,
    /// Tells apart builds that claim one version.
    #[prost(string, tag = "3")]
    pub build: String,
    #[prost(string, repeated, tag = "4")]
    pub libraries: Vec<String>,
    #[prost(bool, tag = "5")]
    pub is_script: bool,
    /// The files that `build` is from, each with its size and time then.
    #[prost(btree_map = "string, string", tag = "6")]
    stamps: BTreeMap<String, String>,
    /// The operator named it as a program, so `tool` jobs may run it.
    #[prost(bool, tag = "7")]
    pub registered: bool,
    /// What such a program needs besides its libraries.
    #[prost(message, required, tag = "8")]
    pub(crate) installation: Installation,
}

/// A worker's tools, as each job's process is told them.
#[derive(Clone, Message)]
pub struct Toolbox {
    #[prost(btree_map = "string, message", tag = "1")]
    pub tools: BTreeMap<String, Tool>,
    #[prost(string, repeated, tag = "2")]
    pub readable: Vec<String>,
    #[prost(bool, tag = "3")]
    pub allow_unconfined: bool,
    /// Set if the programs of `tool` jobs may use them.
    #[prost(message, optional, tag = "4")]
    pub(crate) gpus: Option<Gpus>,
}

impl Toolbox {
    /// A named tool that does not work is an error. One that was merely found is left out.
    pub async fn discover(settings: &ToolSettings) -> Result<Self> {
        let launcher = settings.programs.get(LAUNCHER);
        let launcher = launcher.map(|program| locate(program)).transpose()?;
        let mut tools = engines::discover(settings).await?;
        let programs = settings.programs.iter();
        for (name, program) in programs.filter(|(name, _)| engines::engine(name).is_none()) {
            let mut tool = Tool::examine(name, &locate(program)?, launcher.as_deref()).await?;
            tool.registered = name != LAUNCHER;
            tool.installation = Installation::of(Path::new(&tool.path)).await;
            tools.insert(name.clone(), tool);
        }
        let unnamed = |known: &&Known| !settings.programs.contains_key(known.name);
        for known in KNOWN.iter().filter(unnamed).filter(|_| settings.search) {
            let Some(path) = (known.find)() else { continue };
            match Tool::examine(known.name, &path, launcher.as_deref()).await {
                Ok(tool) => drop(tools.insert(known.name.to_owned(), tool)),
                Err(error) if launcher.is_some() => return Err(error),
                Err(error) => tracing::warn!("{error}"),
            }
        }
        let readable = settings.readable.iter().map(|path| {
            let whole = path.canonicalize();
            text(&whole.map_err(|error| Error::unreadable(path, error))?)
        });
        Ok(Self {
            tools,
            readable: readable.collect::<Result<_>>()?,
            allow_unconfined: settings.allow_unconfined,
            gpus: settings.gpus.then(Gpus::for_tools).transpose()?,
        })
    }

    /// The tool, if it is still the one that was advertised, or else what to do.
    pub fn require(&self, name: &str) -> Result<&Tool, Unavailable> {
        let known = KNOWN.iter().find(|known| known.name == name);
        let engine = engines::engine(name).map(|engine| engine.remedy);
        let remedy = known.map(|known| known.remedy).or(engine);
        let tool = self.tools.get(name).ok_or_else(|| Unavailable::Missing {
            name: name.to_owned(),
            remedy: remedy.map_or(format!("name it with `--tools {name}=PATH`"), str::to_owned),
        })?;
        let mut stamps = tool.stamps.iter();
        match stamps.find(|&(file, stamp)| identity::stamp(file) != *stamp) {
            Some((file, _)) => Err(Unavailable::Changed { file: file.clone() }),
            None => Ok(tool),
        }
    }

    /// What the worker advertises, and so what cached results are keyed by.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let version = |(name, tool): (&String, &Tool)| (name.clone(), tool.full_version());
        self.tools.iter().map(version).collect()
    }
}

impl Tool {
    async fn examine(name: &str, path: &Path, launcher: Option<&Path>) -> Result<Self> {
        let version = match name {
            LAUNCHER => String::new(),
            CLANG => machine::version_through(launcher, path).await?,
            _ => machine::version_of(path).await?,
        };
        let unreadable = |error| Error::unreadable(path, error);
        let is_script = !identity::is_elf(path).map_err(unreadable)?;
        let libraries = match is_script {
            true => Vec::new(),
            false => identity::libraries(path).await,
        };
        let known = KNOWN.iter().filter(|known| known.name == name);
        let parts: Vec<_> = known.flat_map(|known| known.own_libraries).collect();
        let own = libraries.iter().filter(|library| {
            let name = library.rsplit('/').next().unwrap_or_default();
            parts.iter().any(|&part| name.contains(part))
        });
        let path = text(path)?;
        let files: Vec<_> = [&path].into_iter().chain(own).collect();
        let stamp = |&file: &&String| (file.clone(), identity::stamp(file));
        Ok(Self {
            stamps: files.iter().map(stamp).collect(),
            build: identity::build(files.into_iter().map(Path::new)).map_err(unreadable)?,
            path,
            version,
            libraries,
            is_script,
            ..Self::default()
        })
    }

    pub fn full_version(&self) -> String {
        match self.version.as_str() {
            "" => format!("build {}", self.build),
            version => format!("{version}, build {}", self.build),
        }
    }
}

fn text(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| Error::unusable(path, "the path is not UTF-8; link to it from one that is"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    async fn discover(name: &str, program: impl Into<PathBuf>) -> Result<Tool> {
        let settings = ToolSettings {
            programs: [(name.to_owned(), program.into())].into(),
            ..ToolSettings::default()
        };
        Ok(Toolbox::discover(&settings).await?.tools[name].clone())
    }

    #[tokio::test]
    async fn a_name_is_found_on_the_path_with_its_libraries() {
        let shell = discover("shell", "bash").await.unwrap();
        assert!(shell.path.starts_with('/') && shell.version.contains("bash"));
        assert!(shell.libraries.iter().any(|path| path.contains("/libc.")));
        let error = discover("shell", "no-such-shell").await.unwrap_err();
        assert!(error.to_string().contains("no such program"), "{error}");
    }

    #[tokio::test]
    async fn a_changed_program_is_another_version_although_it_claims_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let mut versions = Vec::new();
        for (name, script) in [("a", "exec \"$@\""), ("b", "exec \"$@\""), ("c", "\"$@\"")] {
            let path = folder.path().join(name);
            fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
            versions.push(
                Tool::examine(LAUNCHER, &path, None)
                    .await
                    .unwrap()
                    .full_version(),
            );
        }
        assert!(versions[0] == versions[1] && versions[1] != versions[2]);
    }
}
