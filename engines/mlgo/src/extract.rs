//! Making a corpus from a build's objects.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use object::{Object, ObjectSection};
use serde::Deserialize;
use serde_json::json;
use walkdir::WalkDir;

use crate::channel::without_options;
use crate::report::write_nested;

pub const DESCRIPTION: &str = "corpus_description.json";
pub(crate) const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    problem: String,
}

fn at<E: ToString>(path: &Path) -> impl Fn(E) -> Error {
    move |problem| Error {
        path: path.to_owned(),
        problem: problem.to_string(),
    }
}

/// Why an object is not in the corpus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Skip {
    #[error("no embedded bitcode; build with clang and `-Xclang -fembed-bitcode=all`")]
    NoBitcode,
    #[error("bitcode, but no command; give one for all modules with --command")]
    NoCommand,
    #[error(
        "built for LTO; link with lld and `-Wl,--save-temps=import -Wl,--thinlto-emit-index-files`"
    )]
    Lto,
    #[error("not built for ThinLTO, as the others are")]
    NotThinLto,
    #[error("not ELF")]
    NotElf,
    #[error("not there; build it first")]
    Missing,
    #[error("a name that is not UTF-8")]
    OddName,
}

#[derive(Debug, Default)]
pub struct Extracted {
    pub modules: Vec<String>,
    pub skipped: BTreeMap<Skip, Vec<PathBuf>>,
}

/// The object files under a folder or, if it has none, the files of plain bitcode.
pub fn objects_under(folder: &Path) -> Result<BTreeSet<PathBuf>, Error> {
    let (mut objects, mut bitcode) = (BTreeSet::new(), BTreeSet::new());
    for entry in WalkDir::new(folder) {
        let path = entry.map_err(at(folder))?.into_path();
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("o" | "obj") if path.is_file() => objects.insert(path),
            Some("bc") if path.is_file() => bitcode.insert(path),
            _ => false,
        };
    }
    Ok(if objects.is_empty() { bitcode } else { objects })
}

/// An entry of `compile_commands.json`.
#[derive(Deserialize)]
struct Compile {
    directory: PathBuf,
    file: PathBuf,
    output: Option<PathBuf>,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

impl Compile {
    fn object(self) -> PathBuf {
        let split = || shlex::split(self.command.as_deref()?);
        let words = self.arguments.or_else(split).unwrap_or_default();
        let named = words.iter().enumerate().rev().find_map(|(index, word)| {
            match word.strip_prefix("-o")? {
                "" => words.get(index + 1).map(PathBuf::from),
                joined => joined.ends_with(".o").then(|| joined.into()),
            }
        });
        let implied = || Path::new(self.file.file_name().unwrap_or_default()).with_extension("o");
        // CMake's `output` starts at the top of the build, and not always at `directory`.
        self.directory
            .join(named.or(self.output).unwrap_or_else(implied))
    }
}

/// The objects that the `compile_commands.json` at `path`, whose content is `text`, makes.
pub fn objects_of_commands(path: &Path, text: &str) -> Result<BTreeSet<PathBuf>, Error> {
    let compiles: Vec<Compile> = serde_json::from_str(text)
        .map_err(|error| at(path)(format!("this is not a list of compile commands: {error}")))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    Ok(compiles
        .into_iter()
        .map(|compile| folder.join(compile.object()))
        .collect())
}

pub fn has_thinlto(objects: &BTreeSet<PathBuf>) -> bool {
    let is_thin = |object: &PathBuf| object.with_added_extension("thinlto.bc").exists();
    objects.iter().any(is_thin)
}

/// Writes a corpus into an empty folder, with each module named by its object's path from `root`.
/// It has a description only if there is a module. `command` replaces all modules' own.
pub fn write<'a>(
    root: &Path,
    objects: impl Iterator<Item = &'a PathBuf>,
    has_thinlto: bool,
    command: Option<&[String]>,
    out: &Path,
) -> Result<Extracted, Error> {
    let root = root.canonicalize().map_err(at(root))?;
    let mut extracted = Extracted::default();
    for object in objects {
        let plain = Some(object).filter(|path| path.extension().is_some_and(|end| end == "bc"));
        let named = plain.map_or_else(|| object.clone(), |path| path.with_extension(""));
        let files = match has_thinlto {
            _ if plain.is_some() => read_plain(object, command.is_some()),
            true => read_thinlto(object, command.is_some()),
            false => read_embedded(object, command.is_some()),
        };
        let files = files.map_err(at(object))?;
        match files.and_then(|files| Ok((name(&root, &named)?, files))) {
            Ok((name, files)) => {
                for (ending, content) in files {
                    write_file(&out.join(format!("{name}.{ending}")), &content)?;
                }
                extracted.modules.push(name);
            }
            Err(skip) => extracted
                .skipped
                .entry(skip)
                .or_default()
                .push(object.clone()),
        }
    }
    extracted.modules.sort();
    extracted.modules.dedup();
    if !extracted.modules.is_empty() {
        let mut description = json!({ "has_thinlto": has_thinlto, "modules": extracted.modules });
        if let Some(command) = command {
            description["global_command_override"] = command.into();
        }
        let path = out.join(DESCRIPTION);
        write_file(&path, format!("{description:#}\n").as_bytes())?;
    }
    Ok(extracted)
}

/// The files of one module, by their endings.
type Files = Vec<(&'static str, Vec<u8>)>;

fn read_if_there(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        content => content.map(Some),
    }
}

pub(crate) fn read_embedded(path: &Path, has_command: bool) -> io::Result<Result<Files, Skip>> {
    let Some(content) = read_if_there(path)? else {
        return Ok(Err(Skip::Missing));
    };
    let Ok(object) = object::File::parse(content.as_slice()) else {
        let is_bitcode = content.starts_with(BITCODE_MAGIC);
        return Ok(Err(if is_bitcode { Skip::Lto } else { Skip::NotElf }));
    };
    let section = |name| {
        let data = object.section_by_name(name)?.data().ok()?;
        data.iter().any(|&byte| byte != 0).then(|| data.to_vec())
    };
    Ok(match (section(".llvmbc"), section(".llvmcmd")) {
        (None, _) => Err(Skip::NoBitcode),
        (Some(bitcode), _) if has_command => Ok(vec![("bc", bitcode)]),
        (Some(bitcode), Some(command)) => {
            Ok(vec![("bc", bitcode), ("cmd", without_options(&command))])
        }
        (Some(_), None) => Err(Skip::NoCommand),
    })
}

fn read_plain(path: &Path, has_command: bool) -> io::Result<Result<Files, Skip>> {
    Ok(match (read_if_there(path)?, has_command) {
        (None, _) => Err(Skip::Missing),
        (Some(bitcode), true) => Ok(vec![("bc", bitcode)]),
        (Some(_), false) => Err(Skip::NoCommand),
    })
}

/// lld leaves each module, with its imports merged in, and its index beside the object.
fn read_thinlto(path: &Path, has_command: bool) -> io::Result<Result<Files, Skip>> {
    let bitcode = read_if_there(&path.with_added_extension("3.import.bc"))?;
    let index = read_if_there(&path.with_added_extension("thinlto.bc"))?;
    Ok(match (bitcode, index) {
        (_, None) => Err(Skip::NotThinLto),
        (None, _) => Err(Skip::Lto),
        _ if !has_command => Err(Skip::NoCommand),
        (Some(bitcode), Some(index)) => Ok(vec![("bc", bitcode), ("thinlto.bc", index)]),
    })
}

/// An object outside `root` is named by its whole path.
pub(crate) fn name(root: &Path, object: &Path) -> Result<String, Skip> {
    let folder = object
        .parent()
        .and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
    let whole = folder
        .ok_or(Skip::Missing)?
        .join(object.file_name().unwrap_or_default());
    let parts = whole.strip_prefix(root).unwrap_or(&whole).components();
    let name: PathBuf = parts
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    name.into_os_string()
        .into_string()
        .map_err(|_| Skip::OddName)
}

fn write_file(path: &Path, content: &[u8]) -> Result<(), Error> {
    write_nested(path, content).map_err(|error| at(path)(format!("cannot be written: {error}")))
}
