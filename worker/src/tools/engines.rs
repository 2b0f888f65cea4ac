//! The tools that are benchmarks' engines: two libraries, and a Python that has MJX.
//!
//! They are looked for among Python's packages, and beside the folders on PATH. None is loaded
//! here, so a worker starts as quickly with them as without.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kiln_proto::benchmark::{MJX, MUJOCO, ONNXRUNTIME};

use super::{Tool, ToolSettings, identity, locate, search_path, text};
use crate::error::{Error, Result};
use crate::machine;

pub struct Engine {
    pub name: &'static str,
    pub serves: &'static str,
    /// How to get it.
    pub remedy: &'static str,
}

pub const ENGINES: [Engine; 3] = [
    Engine {
        name: MUJOCO,
        serves: "`kiln bench rollout`",
        remedy: "run `pip install mujoco`, or name libmujoco.so with `--tools mujoco=PATH`",
    },
    Engine {
        name: MJX,
        serves: "`--engine mjx` and MJX's test data",
        remedy: "run `pip install mujoco-mjx`, or name a Python that has it with `--tools mjx=PATH`",
    },
    Engine {
        name: ONNXRUNTIME,
        serves: "`--backend onnxruntime`",
        remedy: "run `pip install onnxruntime`, or name libonnxruntime.so with `--tools onnxruntime=PATH`",
    },
];

/// Each library, with its folder among Python's packages.
const LIBRARIES: [(&str, &str); 2] = [(MUJOCO, "mujoco"), (ONNXRUNTIME, "onnxruntime/capi")];
const ASK_PYTHON: &str = "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, *sys.path[1:]]))";

pub(crate) fn engine(name: &str) -> Option<&'static Engine> {
    ENGINES.iter().find(|engine| engine.name == name)
}

pub(super) async fn discover(settings: &ToolSettings) -> Result<BTreeMap<String, Tool>> {
    let mut tools = BTreeMap::new();
    let python = match settings.programs.get(MJX) {
        Some(program) => {
            let python = Python::ask(&locate(program)?).await;
            let problem = "this is not a Python that has MJX; run `pip install mujoco-mjx` in it";
            let python = python.filter(|python| python.mjx().is_some());
            Some(python.ok_or_else(|| Error::unusable(program, problem))?)
        }
        None if settings.search => Python::on_path().await,
        None => None,
    };
    tools.extend(
        python
            .iter()
            .flat_map(Python::mjx)
            .map(|tool| (MJX.to_owned(), tool)),
    );
    for (name, package) in LIBRARIES {
        let packages = python.iter().flat_map(|python| &python.folders);
        let packages = packages.map(|folder| Path::new(folder).join(package));
        let prefixes = search_path()
            .into_iter()
            .map(|bin| bin.with_file_name("lib"));
        let start = format!("lib{name}.so");
        let mut found = packages
            .chain(prefixes)
            .flat_map(|folder| entry(&folder, &start));
        let tool = match settings.programs.get(name) {
            Some(path) => Some(library(path)?),
            None if settings.search => found.find_map(|path| library(&path).ok()),
            None => None,
        };
        tools.extend(tool.map(|tool| (name.to_owned(), tool)));
    }
    Ok(tools)
}

/// The last in `folder` whose name has this start.
fn entry(folder: &Path, start: &str) -> Option<PathBuf> {
    let entries = fs::read_dir(folder).ok()?.flatten();
    let like = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    like.map(|entry| entry.path()).max()
}

/// Its version is in its file's name. Its folder holds its plugins, and the libraries that it needs.
fn library(given: &Path) -> Result<Tool> {
    let unreadable = |error| Error::unreadable(given, error);
    let path = given.canonicalize().map_err(unreadable)?;
    if !identity::is_elf(&path).map_err(unreadable)? {
        return Err(Error::unusable(
            given,
            "this is not a shared library; name the .so file",
        ));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let folders = [".", "../bin/mujoco_plugin"].map(|folder| text(&path.with_file_name(folder)));
    Ok(Tool {
        path: text(&path)?,
        version: name.split_once(".so.").unwrap_or_default().1.to_owned(),
        build: identity::build([path.as_path()].into_iter()).map_err(unreadable)?,
        libraries: folders.into_iter().collect::<Result<_>>()?,
        stamps: [(text(&path)?, identity::stamp(&text(&path)?))].into(),
        ..Tool::default()
    })
}

struct Python {
    program: PathBuf,
    /// The interpreter itself, where `program` is a script.
    executable: String,
    /// Its installation, and then where it imports from.
    folders: Vec<String>,
}

impl Python {
    async fn ask(program: &Path) -> Option<Self> {
        let mut command = tokio::process::Command::new(program);
        command
            .args(["-c", ASK_PYTHON])
            .env_remove("PYTHONPATH")
            .env_remove("PYTHONSAFEPATH");
        let answer = machine::ask_version(command).await.ok()??;
        let paths: Vec<String> = serde_json::from_str(answer.lines().next()?).ok()?;
        let (executable, folders) = paths.split_first()?;
        Some(Self {
            program: program.to_owned(),
            executable: executable.clone(),
            folders: folders.to_vec(),
        })
    }

    /// A version manager's shim would not work in a job's bare environment.
    async fn on_path() -> Option<Self> {
        let python = Self::ask(&locate(Path::new("python3")).ok()?).await?;
        let program = PathBuf::from(&python.executable);
        Some(Self { program, ..python })
    }

    /// The package's version, and the folder with its metadata, which an upgrade replaces.
    fn installed(&self, package: &str) -> Option<(String, String)> {
        let start = format!("{package}-");
        let found = self
            .folders
            .iter()
            .find_map(|folder| entry(Path::new(folder), &start))?;
        let version = found.file_stem()?.to_str()?.strip_prefix(&start)?;
        Some((version.to_owned(), text(&found).ok()?))
    }

    fn mjx(&self) -> Option<Tool> {
        let ((mjx, mjx_folder), (jax, jax_folder)) =
            (self.installed("mujoco_mjx")?, self.installed("jax")?);
        let stamp = |folder: String| (folder.clone(), identity::stamp(&folder));
        Some(Tool {
            path: text(&self.program).ok()?,
            version: format!("{mjx} on JAX {jax}"),
            build: identity::build([self.program.as_path()].into_iter()).ok()?,
            libraries: [&self.folders[..], std::slice::from_ref(&self.executable)].concat(),
            stamps: [mjx_folder, jax_folder].map(stamp).into(),
            ..Tool::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::Toolbox;

    #[test]
    fn mjx_is_refused_once_it_is_upgraded_under_a_running_worker() {
        let packages = tempfile::tempdir().unwrap();
        let path = |name: &str| packages.path().join(name);
        for name in ["mujoco_mjx-3.1.dist-info", "jax-0.4.dist-info"] {
            fs::create_dir(path(name)).unwrap();
        }
        let python = Python {
            program: "/bin/sh".into(),
            executable: "/bin/sh".into(),
            folders: vec![text(packages.path()).unwrap()],
        };
        let toolbox = Toolbox {
            tools: [(MJX.to_owned(), python.mjx().unwrap())].into(),
            ..Toolbox::default()
        };
        assert_eq!(toolbox.require(MJX).unwrap().version, "3.1 on JAX 0.4");
        fs::rename(path("jax-0.4.dist-info"), path("jax-0.5.dist-info")).unwrap();
        let refusal = toolbox.require(MJX).unwrap_err().to_string();
        assert!(refusal.contains("has changed"), "{refusal}");
    }
}
