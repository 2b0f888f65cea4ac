//! Finding the files of a link on the machine that it comes from, and which of them are modules.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol};
use sha2::{Digest, Sha256};

use super::{Argument, Input, Link, Member, arguments};
use crate::flags;

/// How many of an object's symbols are looked for in a module's bitcode.
const SYMBOLS_COMPARED: usize = 16;
const MOST_NESTED_FILES: usize = 16;
/// Of all of a link's files.
const MAX_BYTES: u64 = 2 << 30;

pub(crate) type NamedFile = (String, Vec<u8>);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(String);

/// The modules of a corpus, by the names of their objects and by their bitcode.
#[derive(Default)]
pub struct Modules {
    names: HashMap<String, usize>,
    /// By the last part of the name, which is all that an archive has of it.
    files: HashMap<String, Vec<usize>>,
    bitcode: HashMap<[u8; 32], usize>,
    paths: Vec<PathBuf>,
    /// The links are those that `kiln cc` captured with the modules.
    pub are_captured: bool,
}

impl Modules {
    /// Adds the corpus's next module.
    pub fn add(&mut self, name: &str, bitcode: &Path) -> io::Result<()> {
        let number = self.paths.len();
        self.bitcode
            .insert(Sha256::digest(fs::read(bitcode)?).into(), number);
        self.names.insert(name.to_owned(), number);
        self.files
            .entry(file_name(name).to_owned())
            .or_default()
            .push(number);
        self.paths.push(bitcode.to_owned());
        Ok(())
    }

    /// For a file that is not there, or is bitcode: the module whose name its path ends with or,
    /// failing that, the only one with its file's name.
    fn find_by_name(&self, path: &str) -> Option<usize> {
        let starts = path.match_indices('/').map(|(slash, _)| slash + 1);
        let mut endings = [0].into_iter().chain(starts).map(|start| &path[start..]);
        let named = endings.find_map(|ending| self.names.get(ending)).copied();
        match self.files.get(file_name(path)).map(Vec::as_slice) {
            Some(&[only]) if !self.are_captured => named.or(Some(only)),
            _ => named,
        }
    }

    /// An object that has a module's bitcode in it is that module's. Another must have the name
    /// of a module's file, and define what that module does.
    fn find(&self, path: &str, content: &[u8]) -> Option<usize> {
        let Ok(file) = object::File::parse(content) else {
            return self.find_by_name(path);
        };
        let embedded = file
            .section_by_name(".llvmbc")
            .and_then(|section| section.data().ok());
        let by_bitcode =
            embedded.and_then(|bitcode| self.bitcode.get(&Sha256::digest(bitcode)[..]));
        if by_bitcode.is_some() || self.are_captured {
            return by_bitcode.copied();
        }
        let strong = file
            .symbols()
            .filter(|it| it.is_global() && !it.is_weak() && !it.is_undefined());
        let names = strong
            .filter_map(|it| it.name_bytes().ok())
            .filter(|name| !name.is_empty());
        let names = Vec::from_iter(names.take(SYMBOLS_COMPARED));
        // Bitcode has its names as plain bytes. An edit since the corpus was made may have added some.
        let defines = |&module: &usize| {
            let bitcode = fs::read(&self.paths[module]).unwrap_or_default();
            let is_in = |name: &&&[u8]| bitcode.windows(name.len()).any(|bytes| bytes == **name);
            2 * names.iter().filter(is_in).count() > names.len()
        };
        let named = self.find_by_name(path);
        let mut others = self
            .files
            .get(file_name(path))
            .into_iter()
            .flatten()
            .copied();
        match names.is_empty() {
            true => named,
            false => named.filter(defines).or_else(|| others.find(defines)),
        }
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Replaces each `@FILE` by the words in it. Paths start at `folder`.
pub(crate) fn expand_response_files(
    words: &[String],
    folder: &Path,
    read: &mut impl FnMut(&Path) -> io::Result<Vec<u8>>,
) -> Result<Vec<String>, LinkError> {
    let mut words = words.to_vec();
    for _ in 0..MOST_NESTED_FILES {
        let mut expanded = Vec::new();
        for word in &words {
            let for_linker = word.strip_prefix("-Wl,@");
            let Some(name) = word.strip_prefix('@').or(for_linker) else {
                expanded.push(word.clone());
                continue;
            };
            let content = read(&folder.join(name))
                .map_err(|error| LinkError(format!("cannot read {name}: {error}")))?;
            for inner in flags::split(&content) {
                expanded.extend(for_linker.map(|_| "-Xlinker".to_owned()));
                expanded.push(inner);
            }
        }
        if expanded == words && !words.iter().any(|word| word.starts_with('@')) {
            return Ok(words);
        }
        words = expanded;
    }
    Err(LinkError(
        "its response files include each other".to_owned(),
    ))
}

/// The file for `-l`, if it is in one of the link's `-L` folders.
pub(crate) fn find_library(
    name: &str,
    all: &[Argument],
    at: usize,
    folder: &Path,
) -> Option<PathBuf> {
    let is_static = all[..at].iter().rev().find_map(|argument| match argument {
        Argument::LinkerOption(words) if words[0] == "-Bstatic" => Some(true),
        Argument::LinkerOption(words) if words[0] == "-Bdynamic" => Some(false),
        _ => None,
    });
    let all_static = all.contains(&Argument::Flag(vec!["-static".to_owned()]));
    let files = match name.strip_prefix(':') {
        Some(file) => vec![file.to_owned()],
        None if is_static.unwrap_or(all_static) => vec![format!("lib{name}.a")],
        None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
    };
    all.iter().find_map(|argument| match argument {
        Argument::Folder(path) => (files.iter().map(|file| Path::new(path).join(file)))
            .find(|path| folder.join(path).is_file()),
        _ => None,
    })
}

/// The names and contents of an archive's members, or nothing if it is no archive.
pub(crate) fn members(
    path: &Path,
    content: &[u8],
    read: &mut impl FnMut(&Path) -> io::Result<Vec<u8>>,
) -> io::Result<Option<Vec<NamedFile>>> {
    let Ok(archive) = ArchiveFile::parse(content) else {
        return Ok(None);
    };
    let members = archive.members().map(|member| {
        let member = member.map_err(io::Error::other)?;
        let name = String::from_utf8_lossy(member.name()).into_owned();
        let content = match member.is_thin() {
            true => read(&path.with_file_name(&name))?,
            false => member.data(content).map_err(io::Error::other)?.to_vec(),
        };
        Ok((name, content))
    });
    members.collect::<io::Result<_>>().map(Some)
}

/// Reads the link in `words`, whose paths start at `folder`, and returns it with its program's name.
/// With `within`, no file outside that folder is read.
pub fn resolve(
    words: &[String],
    folder: &Path,
    within: Option<&Path>,
    modules: &Modules,
) -> Result<(Option<String>, Link<Vec<u8>>), LinkError> {
    let mut room = MAX_BYTES;
    let mut read = |path: &Path| {
        let (real, facts) = (path.canonicalize()?, fs::metadata(path)?);
        let problem = match room.checked_sub(facts.len()) {
            _ if within.is_some_and(|root| !real.starts_with(root)) => "it is outside the corpus",
            _ if !facts.is_file() => "it is not a plain file",
            None => "the link's files are over the limit of 2 GiB",
            Some(left) => {
                room = left;
                return fs::read(real);
            }
        };
        Err(io::Error::other(problem))
    };
    let words = expand_response_files(words, folder, &mut read)?;
    let programs = words
        .iter()
        .take_while(|word| flags::is_program(word))
        .count();
    let (mut link, mut name) = (Link::default(), None);
    if let Some(driver) = words[..programs].last() {
        let mode = if driver.contains("++") { "g++" } else { "gcc" };
        link.arguments.push(format!("--driver-mode={mode}"));
    }
    let all = arguments::parse(&words[programs..]);
    for (at, argument) in all.iter().cloned().enumerate() {
        let mut add = |path: &Path| {
            let input = read_input(link.inputs.len(), path, folder, modules, &mut read)
                .map_err(|error| LinkError(format!("{}: {error}", path.display())))?;
            let name = input.name.clone();
            link.inputs.push(input);
            Ok(name)
        };
        let argument = match argument {
            Argument::File(path) => Argument::File(add(Path::new(&path))?),
            Argument::Script(option, path) => Argument::Script(option, add(Path::new(&path))?),
            Argument::Library(library) => match find_library(&library, &all, at, folder) {
                Some(path) => Argument::File(add(&path)?),
                None => Argument::Library(library),
            },
            Argument::Output(path) => {
                name = Some(file_name(&path).to_owned());
                continue;
            }
            other => other,
        };
        link.arguments.extend(argument.words());
    }
    let names = link.inputs.iter().map(|input| input.name.as_str());
    arguments::check(&link.arguments, names).map_err(|fault| LinkError(fault.message))?;
    Ok((name, link))
}

fn read_input(
    number: usize,
    path: &Path,
    folder: &Path,
    modules: &Modules,
    read: &mut impl FnMut(&Path) -> io::Result<Vec<u8>>,
) -> io::Result<Input<Vec<u8>>> {
    let (text, whole) = (path.to_string_lossy(), folder.join(path));
    let input = |is_archive, members| Input {
        name: format!("{number}/{}", file_name(&text)),
        is_archive,
        members,
    };
    let alone = |member| input(false, vec![(String::new(), member)]);
    let content = match (read(&whole), modules.find_by_name(&text)) {
        (Ok(content), _) => content,
        (Err(_), Some(module)) => return Ok(alone(Member::Module(module))),
        (Err(error), None) if error.kind() == io::ErrorKind::NotFound => {
            return Err(io::Error::other(
                "it is neither a file nor one of the modules that are taken",
            ));
        }
        (Err(error), None) => return Err(error),
    };
    let member = |name: &str, content: Vec<u8>| match modules.find(name, &content) {
        Some(module) => Ok(Member::Module(module)),
        None if flags::is_source(name) => Err(io::Error::other(
            "it is a source file; give the link its object",
        )),
        None if content.starts_with(crate::extract::BITCODE_MAGIC) => {
            Err(io::Error::other(format!(
                "{name} is built for LTO, and is not one of the modules that are taken; capture the link with `kiln cc --capture`"
            )))
        }
        None => Ok(Member::File(content)),
    };
    Ok(match members(&whole, &content, read)? {
        Some(all) => {
            let all = all
                .into_iter()
                .map(|(name, content)| member(&name, content).map(|it| (name, it)));
            input(true, all.collect::<io::Result<_>>()?)
        }
        None => alone(member(&text, content)?),
    })
}
