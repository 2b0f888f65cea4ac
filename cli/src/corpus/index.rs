//! Reading a corpus's list of modules, and finding their files. The corpus may be somebody else's,
//! so nothing outside its folder is ever taken.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use kiln_proto::Invalid;
use kiln_proto::v1::{Corpus, Module};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::config_file::{self, Format};
use crate::terminal::note;
use kiln_client::{Error, Result};

const DESCRIPTION: &str = "corpus_description.json";
const MODULE_PATHS: &str = "module_paths";
const MAX_BYTES: u64 = 256 << 20;
const INDEX_ENDING: &str = "thinlto.bc";

pub(crate) struct Index {
    /// With its links resolved.
    pub root: PathBuf,
    pub names: Vec<String>,
    pub command_override: Vec<String>,
    pub has_thinlto: bool,
    /// The programs whose links were captured.
    pub links: Vec<String>,
    /// The file that all this is from.
    pub path: PathBuf,
}

pub(crate) struct Located {
    pub name: String,
    pub bitcode: PathBuf,
    pub bitcode_bytes: u64,
    pub command: Option<PathBuf>,
    pub thinlto_index: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    modules: Vec<String>,
    has_thinlto: Option<bool>,
    global_command_override: Option<Vec<String>>,
    #[serde(default)]
    links: Vec<String>,
}

/// `command` replaces the corpus's own.
pub(crate) fn read(folder: &Path, command: Option<Vec<String>>) -> Result<Index> {
    let root = folder.canonicalize().ok().filter(|root| root.is_dir());
    let root = root.ok_or_else(|| match folder.exists() {
        true => Error::file(folder, "this is a file; name the corpus's folder"),
        false => Error::file(folder, "there is no such folder; check the path"),
    })?;
    let mut candidates = [DESCRIPTION, MODULE_PATHS]
        .into_iter()
        .map(|name| folder.join(name));
    let (path, description) = match candidates.find(|path| path.is_file()) {
        Some(path) => (path.clone(), read_list(&root, &path)?),
        None => (
            folder.join(MODULE_PATHS),
            list_bitcode(folder, command.is_some())?,
        ),
    };
    let command_override = command
        .or(description.global_command_override)
        .unwrap_or_default();
    if command_override == ["<UNSPECIFIED>"] {
        let problem = "`global_command_override` is still <UNSPECIFIED>; list clang's flags there, such as [\"-Oz\"]";
        return Err(Error::file(&path, problem));
    }
    let names =
        distinct_names(description.modules).map_err(|problem| Error::file(&path, problem))?;
    let mut links = description.links.iter();
    links
        .try_for_each(|name| Module::check_name(name))
        .map_err(|problem| Error::file(&path, problem))?;
    let has_index = |name: &String| root.join(format!("{name}.{INDEX_ENDING}")).exists();
    Ok(Index {
        has_thinlto: (description.has_thinlto).unwrap_or_else(|| names.iter().any(has_index)),
        root,
        names,
        command_override,
        links: description.links,
        path,
    })
}

fn read_list(root: &Path, path: &Path) -> Result<Description> {
    resolve(root, path)?;
    let text = config_file::read_text(path, MAX_BYTES)?;
    match path.ends_with(DESCRIPTION) {
        true => {
            config_file::parse(&text, Format::Json).map_err(|problem| Error::file(path, problem))
        }
        false => Ok(Description {
            modules: lines(&text, root),
            ..Description::default()
        }),
    }
}

/// For a folder without a list, whose modules are all its `.bc` files.
fn list_bitcode(folder: &Path, has_command: bool) -> Result<Description> {
    let mut modules = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let path = entry
            .map_err(|error| Error::file(folder, error))?
            .into_path();
        let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy();
        let name = name
            .strip_suffix(".bc")
            .filter(|_| !name.ends_with(INDEX_ENDING));
        modules.extend(name.map(str::to_owned));
    }
    let lacks_command =
        |name: &String| !has_command && !folder.join(format!("{name}.cmd")).exists();
    let problem = match modules.iter().any(lacks_command) {
        _ if modules.is_empty() => {
            "it has neither corpus_description.json nor module_paths nor .bc files; make a corpus with `kiln corpus extract`"
        }
        true => {
            "it has .bc files, but no commands for them; give one for all, as in --command \"-Oz -fPIC\""
        }
        false => {
            return Ok(Description {
                modules,
                ..Description::default()
            });
        }
    };
    Err(Error::file(folder, problem))
}

/// White space around a name is part of it only if the module's file has it too.
fn lines(text: &str, root: &Path) -> Vec<String> {
    let name = |line: &str| {
        let padded = line != line.trim() && root.join(format!("{line}.bc")).exists();
        if padded { line } else { line.trim() }.to_owned()
    };
    let lines = text
        .split(['\n', '\r'])
        .filter(|line| !line.trim().is_empty());
    lines.map(name).collect()
}

fn distinct_names(listed: Vec<String>) -> Result<Vec<String>, Invalid> {
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    for name in &listed {
        let parts = name.split('/').enumerate();
        let parts = parts.filter(|&(place, part)| part != "." && (place == 0 || !part.is_empty()));
        let name = parts.map(|(_, part)| part).collect::<Vec<_>>().join("/");
        Module::check_name(&name)?;
        if seen.insert(name.clone()) {
            names.push(name);
        }
    }
    if let repeats @ 1.. = listed.len() - names.len() {
        note(format_args!(
            "warning: the corpus repeats {repeats} names; each module is taken once"
        ));
    }
    match names.is_empty() {
        true => Err(Invalid::new("it", "lists no modules")),
        false => Ok(names),
    }
}

/// A file of the corpus with its links resolved, and its size.
fn resolve(root: &Path, path: &Path) -> Result<(PathBuf, u64)> {
    let unreadable = |error: io::Error| Error::unreadable(path, &error);
    let real = path.canonicalize().map_err(unreadable)?;
    let facts = real.metadata().map_err(unreadable)?;
    let problem = if !real.starts_with(root) {
        "this is a link that leads out of the corpus; if you trust it, copy the corpus with `cp -rL`"
    } else if !facts.is_file() {
        "this is not a plain file"
    } else {
        return Ok((real, facts.len()));
    };
    Err(Error::file(path, problem))
}

impl Index {
    /// Another file of the corpus.
    pub(crate) fn file(&self, name: &str) -> Result<PathBuf> {
        Ok(resolve(&self.root, &self.path.with_file_name(name))?.0)
    }

    pub(crate) fn locate(&self) -> Result<Vec<Located>> {
        self.names
            .iter()
            .map(|name| self.locate_one(name))
            .collect()
    }

    fn locate_one(&self, name: &str) -> Result<Located> {
        let mut bytes = 0;
        let mut file = |ending: &str| {
            let path = self.path.with_file_name(format!("{name}.{ending}"));
            if !path.exists() {
                let problem = format!(
                    "it lists {name:?}, but there is no {}; add the file, or take the module off the list",
                    path.display()
                );
                return Err(Error::file(&self.path, problem));
            }
            let (real, size) = resolve(&self.root, &path)?;
            bytes += size;
            match bytes <= Corpus::MAX_MODULE_BYTES {
                true => Ok((real, size)),
                false => Err(Error::file(
                    &path,
                    "the module is over the limit of 1 GiB; leave it out",
                )),
            }
        };
        let (bitcode, bitcode_bytes) = file("bc")?;
        let mut file_if =
            |wanted: bool, ending| wanted.then(|| Ok::<_, Error>(file(ending)?.0)).transpose();
        Ok(Located {
            name: name.to_owned(),
            bitcode,
            bitcode_bytes,
            command: file_if(self.command_override.is_empty(), "cmd")?,
            thinlto_index: file_if(self.has_thinlto, INDEX_ENDING)?,
        })
    }
}
