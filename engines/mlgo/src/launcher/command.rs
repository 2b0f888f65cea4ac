//! What a build's command asks of clang.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io, process};

use super::Error;
use crate::flags::lists::{DRIVER_WITH_VALUE, IGNORED_WITH_VALUE, List, WRAPPERS};
use crate::policy::Traits;
use crate::{flags, link};

/// With one of these, clang generates no code.
const NO_CODE: List = List(
    "-E -M -MM -fsyntax-only -### --version -dumpversion -dumpmachine --precompile -emit-ast \
     --analyze -cc1 --help",
);
const WITH_VALUE: List = List(
    "-Xlinker -Xassembler -Xpreprocessor -L -l -T -z -u -e -rpath -MJ -B --serialize-diagnostics",
);
/// They run the compiler in another process or on another machine, where the channel is not.
const REMOTE_WRAPPERS: List = List("sccache distcc icecc");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// Of one file, to one object.
    Compile,
    /// Any other command that compiles, such as one that also links.
    Build,
    Link,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lto {
    None,
    Thin,
    Full,
}

pub(super) struct Command<'a> {
    words: &'a [OsString],
    /// How many of the words are programs: the compiler, and any wrappers before it.
    programs: usize,
    /// Those after the programs, with response files read.
    pub arguments: Vec<String>,
    pub action: Action,
    pub lto: Lto,
    /// What follows the last `-O`.
    pub level: Option<String>,
    output: String,
    is_cxx: bool,
}

fn file_name(word: &OsString) -> &str {
    let name = Path::new(word).file_name().and_then(|name| name.to_str());
    name.unwrap_or_default()
}

impl<'a> Command<'a> {
    pub(super) fn parse(words: &'a [OsString]) -> Result<Self, Error> {
        let programs = 1 + words
            .iter()
            .take_while(|word| WRAPPERS.has(file_name(word)))
            .count();
        let rest = (words.get(programs..)).ok_or_else(|| {
            Error::Usage("name the compiler, as in `kiln cc -- clang ARGS`".into())
        })?;
        let rest = Vec::from_iter(rest.iter().map(|word| word.to_string_lossy().into_owned()));
        // A pipe can be read only once, and that is for clang to do. So is reporting a missing file.
        let mut read = |path: &Path| match path.is_file() {
            true => fs::read(path),
            false => Err(io::ErrorKind::NotFound.into()),
        };
        let arguments = link::expand_response_files(&rest, Path::new(""), &mut read);
        let mut command = Self {
            words,
            programs,
            arguments: Vec::new(),
            action: Action::Other,
            lto: Lto::None,
            level: None,
            output: String::new(),
            is_cxx: false,
        };
        if let Ok(arguments) = arguments {
            command.classify(&arguments);
            command.arguments = arguments;
        }
        Ok(command)
    }

    fn classify(&mut self, arguments: &[String]) {
        let (mut sources, mut inputs, mut language) = (Vec::new(), 0, "none");
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let lists = [WITH_VALUE, DRIVER_WITH_VALUE, IGNORED_WITH_VALUE];
            let mut value = |joined| match joined {
                "" => words.next().unwrap_or_default(),
                joined => joined,
            };
            match (word, word.split_at_checked(2)) {
                _ if NO_CODE.has(word) => return,
                ("-fno-lto", _) => self.lto = Lto::None,
                ("-flto=thin", _) => self.lto = Lto::Thin,
                _ if word == "-flto" || word.starts_with("-flto=") => self.lto = Lto::Full,
                (_, Some(("-x", joined))) => language = value(joined),
                (_, Some(("-o", joined))) => self.output = value(joined).to_owned(),
                (_, Some(("-O", level))) => self.level = Some(level.to_owned()),
                _ if lists.iter().any(|list| list.has(word)) => drop(value("")),
                _ if word.starts_with('-') && word != "-" => {}
                _ => {
                    inputs += 1;
                    let is_code = match language {
                        "none" => flags::is_source(word),
                        named => !named.starts_with("assembler") && !named.ends_with("header"),
                    };
                    self.is_cxx |= is_code
                        && match language {
                            "none" => !flags::is_c(word) || self.compiler().contains("++"),
                            named => named.contains("++"),
                        };
                    sources.extend(is_code.then_some(word));
                }
            }
        }
        let has = |flag| arguments.iter().any(|word| word == flag);
        let gives_object = has("-c") && !has("-S") && !has("-emit-llvm") && !has("-emit-pch");
        let (action, implied) = match *sources {
            [] if inputs == 0 || has("-c") || has("-S") => return,
            [] => (Action::Link, "a.out".into()),
            [source] if gives_object && inputs == 1 && source != "-" => {
                let name = Path::new(source).file_name().unwrap_or_default();
                (Action::Compile, Path::new(name).with_extension("o"))
            }
            _ => (Action::Build, PathBuf::new()),
        };
        self.action = action;
        if self.output.is_empty() {
            self.output = implied.to_string_lossy().into_owned();
        }
        // Such as /dev/null, and a name that is not text.
        let is_special = self.output().exists() && !self.output().is_file();
        if is_special || self.output == "-" || self.output.contains(char::REPLACEMENT_CHARACTER) {
            self.action = if action == Action::Link {
                Action::Other
            } else {
                Action::Build
            };
        }
    }

    /// Whether LLVM's inliner runs, and is not given its decisions in some other way.
    pub(super) fn inlines(&self) -> bool {
        // A linker optimises unless it is told not to.
        let optimises =
            (self.level.as_ref()).map_or(self.action == Action::Link, |level| level != "0");
        let is_advised = self
            .arguments
            .iter()
            .any(|word| word.contains("-enable-ml-inliner"));
        let runs = match self.action {
            Action::Compile | Action::Build => true,
            Action::Link => self.lto != Lto::None,
            Action::Other => false,
        };
        runs && optimises && !is_advised
    }

    /// It trades speed for size. With LTO some programs grow, and what it decides in the compiles
    /// is beyond the reach of tuning.
    pub(super) fn suits_built_in_policy(&self) -> bool {
        matches!(self.level.as_deref(), Some("s" | "z")) && self.lto == Lto::None
    }

    pub(super) fn traits(&self) -> Traits {
        Traits::of(&self.arguments, self.is_cxx && self.lto != Lto::Full)
    }

    /// Whether it makes the code of modules such as a corpus has.
    pub(super) fn can_be_recorded(&self) -> bool {
        matches!(
            (self.action, self.lto),
            (Action::Compile, Lto::None) | (Action::Link, Lto::Thin)
        )
    }

    pub(super) fn check_wrappers(&self) -> Result<(), Error> {
        let mut names = self.words[..self.programs].iter().map(file_name);
        names
            .find(|name| REMOTE_WRAPPERS.has(name))
            .map_or(Ok(()), |name| {
                Err(Error::Usage(format!(
                    "{name} runs clang where Kiln cannot answer it; leave it out, or use ccache"
                )))
            })
    }

    /// Ccache can also stand in for the compiler, under the compiler's name.
    pub(super) fn may_be_cached(&self) -> bool {
        let mut files = self.program_files();
        files.any(|file| file.file_name().is_some_and(|name| name == "ccache"))
    }

    pub(super) fn seems_clang(&self) -> bool {
        let named = |file: PathBuf| file.to_string_lossy().contains("clang");
        self.compiler().contains("clang") || self.program_files().any(named)
    }

    pub(super) fn uses_lld(&self) -> bool {
        let mut linkers = self
            .arguments
            .iter()
            .filter_map(|word| word.strip_prefix("-fuse-ld="));
        linkers
            .next_back()
            .is_some_and(|linker| linker.starts_with("lld"))
    }

    /// With their links resolved.
    pub(super) fn program_files(&self) -> impl Iterator<Item = PathBuf> {
        let programs = self.words[..self.programs].iter();
        programs.filter_map(|program| which::which(program).ok()?.canonicalize().ok())
    }

    pub(super) fn compiler(&self) -> String {
        self.words[self.programs - 1].to_string_lossy().into_owned()
    }

    pub(super) fn output(&self) -> &Path {
        Path::new(&self.output)
    }

    pub(super) fn output_name(&self) -> &str {
        &self.output
    }

    /// The flags that give LLVM's `options` to the compiler or, under LTO, to the linker.
    pub(super) fn passing(&self, options: Vec<String>, has_recordings: bool) -> Vec<String> {
        if self.action != Action::Link {
            return options
                .into_iter()
                .flat_map(|option| ["-mllvm".to_owned(), option])
                .collect();
        }
        // Only options that lld gets in this way are part of its cache's key.
        let way = if self.uses_lld() {
            "-mllvm,"
        } else {
            "-plugin-opt="
        };
        let flags = options
            .into_iter()
            .map(|option| format!("-Wl,{way}{option}"));
        // That cache would also keep the modules of a first attempt that went wrong.
        let uncached = match self.uses_lld() {
            true => has_recordings.then_some("-Wl,--thinlto-cache-dir="),
            false => (self
                .arguments
                .iter()
                .any(|word| word.contains("cache-dir=")))
            .then_some("-Wl,-plugin-opt=cache-dir="),
        };
        // Threads would all ask on the one channel.
        let others = uncached.into_iter().chain(["-Wl,-plugin-opt=jobs=1"]);
        flags.chain(others.map(str::to_owned)).collect()
    }

    /// The command, with more flags. They go last, but before a `--`, after which all are files.
    pub(super) fn with(&self, flags: &[String]) -> process::Command {
        let arguments = &self.words[1..];
        let end = arguments.iter().position(|word| word == "--");
        let (before, after) = arguments.split_at(end.unwrap_or(arguments.len()));
        let mut command = process::Command::new(&self.words[0]);
        command.args(before).args(flags).args(after);
        command
    }

    pub(super) fn not_started(&self) -> impl Fn(io::Error) -> Error {
        move |error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                Error::Usage(format!("cannot run {}: {error}", self.words[0].display()))
            }
            _ => error.into(),
        }
    }
}
