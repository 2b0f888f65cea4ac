//! The arguments of a link, which are as untrusted as a module's command: what each one is, and
//! whether it may reach clang.

use std::collections::HashSet;

use crate::flags::lists::{IGNORED, IGNORED_PREFIXES, IGNORED_WITH_VALUE, List};
use crate::flags::{self, Reason};
use crate::usage::LinkMode;
use crate::{Cause, Fault};

// Clang's flags, besides those that a module's command may have.

const FOR_LINKS: List = List(
    "-shared -static -static-pie -pie -no-pie -rdynamic -static-libgcc -static-libstdc++ \
     -shared-libgcc -static-libsan -shared-libsan --driver-mode --rtlib -rtlib --unwindlib \
     -unwindlib --sysroot --coverage -nostartfiles -nodefaultlibs -nolibc",
);
const WITH_VALUE: List = List("-target -arch --sysroot");
const LINKERS: List = List("lld bfd gold mold");
/// The objects are compiled already, and the program keeps its symbols, by which it is measured.
const LEFT_OUT: List = List(
    "-s -flto -fno-lto -flto-jobs -ffat-lto-objects -fwhole-program-vtables -fsplit-lto-unit \
     --param -ftime-trace -fstack-usage -fsave-optimization-record -save-temps",
);
const LEFT_OUT_WITH_VALUE: List = List("-mllvm -Xclang -Xassembler -Xpreprocessor --param");
const LEFT_OUT_PREFIXES: List = List("-Wa, -Wp,");

// The linker's options, without their dashes.

const SWITCHES: List = List(
    "gc-sections no-gc-sections as-needed no-as-needed whole-archive no-whole-archive start-group \
     end-group ( ) start-lib end-lib push-state pop-state Bstatic Bdynamic Bsymbolic \
     Bsymbolic-functions Bno-symbolic static shared pie no-pie export-dynamic no-export-dynamic E \
     no-undefined allow-shlib-undefined no-allow-shlib-undefined allow-multiple-definition \
     undefined-version no-undefined-version build-id eh-frame-hdr no-eh-frame-hdr relax no-relax \
     icf O0 O1 O2 O3 sort-common warn-common fatal-warnings no-fatal-warnings enable-new-dtags \
     disable-new-dtags no-rosegment rosegment no-copy-dt-needed-entries nmagic omagic n N nostdlib \
     no-dynamic-linker pack-dyn-relocs use-android-relr-tags fix-cortex-a53-843419 EL EB \
     no-warn-rwx-segments no-warn-execstack unresolved-symbols orphan-handling default-symver \
     emit-relocs q no-warn-mismatch warn-once warn-unresolved-symbols copy-dt-needed-entries dn dy \
     no-keep-memory warn-execstack warn-shared-textrel warn-backrefs pic-executable",
);
const VALUED: List = List(
    "z m O R e entry u undefined require-defined soname h rpath wrap defsym hash-style sort-section \
     exclude-libs export-dynamic-symbol dynamic-linker image-base section-start Ttext Tdata Tbss",
);
/// Their values are files, which go with the link's inputs.
const READING: List = List("version-script dynamic-list script T symbol-ordering-file");
const DROPPED: List = List(
    "s S x X M strip-all strip-debug discard-all discard-locals cref verbose trace t stats \
     color-diagnostics no-color-diagnostics demangle no-demangle threads gdb-index save-temps",
);
const DROPPED_VALUED: List = List(
    "Map dependency-file rpath-link out-implib mllvm plugin-opt o y trace-symbol \
 retain-symbols-file compress-debug-sections",
);
const DROPPED_PREFIXES: List = List("print- thinlto- lto-");

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    /// Clang's, with its value if that is a word of its own.
    Flag(Vec<String>),
    /// The linker's, likewise.
    LinkerOption(Vec<String>),
    /// An object, an archive or a shared library.
    File(String),
    /// A linker's option whose value is a file.
    Script(String, String),
    /// `-l` and `-L`.
    Library(String),
    Folder(String),
    Output(String),
}

impl Argument {
    /// Clang's words for it.
    pub(crate) fn words(self) -> Vec<String> {
        let for_linker = |words: Vec<String>| {
            (words
                .into_iter()
                .flat_map(|word| ["-Xlinker".to_owned(), word]))
            .collect()
        };
        match self {
            Self::Flag(words) => words,
            Self::LinkerOption(words) => for_linker(words),
            Self::File(path) => vec![path],
            Self::Script(option, path) => for_linker(vec![option, path]),
            Self::Library(name) => vec![format!("-l{name}")],
            Self::Folder(path) => vec![format!("-L{path}")],
            Self::Output(path) => vec!["-o".to_owned(), path],
        }
    }
}

fn bare(option: &str) -> &str {
    option
        .trim_start_matches('-')
        .split('=')
        .next()
        .unwrap_or_default()
}

/// Whether it is a short option of the linker with its value in the same word, such as `-znow`.
fn is_joined(word: &str) -> bool {
    let is_long = [SWITCHES, VALUED, FOR_LINKS]
        .iter()
        .any(|list| list.has(bare(word)) || list.has(word.split('=').next().unwrap_or(word)));
    word.len() > 2
        && !is_long
        && (word.starts_with("-z") || word.starts_with("-u") || word.starts_with("-R/"))
}

/// Each word, with whether it is for the linker.
fn unwrap_linker_words(words: &[String]) -> Vec<(&str, bool)> {
    let (mut words, mut all) = (words.iter().map(String::as_str), Vec::new());
    while let Some(word) = words.next() {
        match (word, word.strip_prefix("-Wl,")) {
            (_, Some(list)) => all.extend(list.split(',').map(|word| (word, true))),
            ("-Xlinker", _) => all.extend(words.next().map(|word| (word, true))),
            ("-T" | "-z" | "-u" | "-e" | "-rpath", _) => {
                all.extend(
                    [word]
                        .into_iter()
                        .chain(words.next())
                        .map(|word| (word, true)),
                );
            }
            _ => all.push((word, word.starts_with("-T") || is_joined(word))),
        }
    }
    all.retain(|(word, _)| !word.is_empty());
    all
}

pub(crate) fn parse(words: &[String]) -> Vec<Argument> {
    let (mut words, mut arguments) = (unwrap_linker_words(words).into_iter(), Vec::new());
    while let Some((word, for_linker)) = words.next() {
        let mut value = |joined: &str| match joined {
            "" => words.next().map_or("", |(word, _)| word).to_owned(),
            joined => joined.to_owned(),
        };
        let (name, own) = (bare(word), word.to_owned());
        let (option, joined) = word.split_once('=').unwrap_or((word, ""));
        let takes_value = match for_linker {
            true => joined.is_empty() && (VALUED.has(name) || DROPPED_VALUED.has(name)),
            false => {
                WITH_VALUE.has(word)
                    || IGNORED_WITH_VALUE.has(word)
                    || LEFT_OUT_WITH_VALUE.has(word)
                    || word == "-B"
            }
        };
        let flag = if for_linker {
            Argument::LinkerOption
        } else {
            Argument::Flag
        };
        arguments.push(match word.split_at_checked(2) {
            _ if !word.starts_with('-') => Argument::File(own),
            Some((option, value)) if for_linker && is_joined(word) => {
                flag(vec![option.into(), value.into()])
            }
            _ if takes_value => flag(vec![own, value("")]),
            _ if for_linker && READING.has(name) => Argument::Script(option.into(), value(joined)),
            Some(("-T", path)) if !VALUED.has(name) => Argument::Script("-T".into(), path.into()),
            Some(("-l", name)) => Argument::Library(value(name)),
            Some(("-L", path)) => Argument::Folder(value(path)),
            Some(("-o", path)) if !for_linker => Argument::Output(value(path)),
            _ => flag(vec![own]),
        });
    }
    arguments
}

/// A link that is safe to give to clang, without its output.
#[derive(Clone, Debug)]
pub struct CheckedLink {
    pub(super) arguments: Vec<String>,
    pub(super) mode: LinkMode,
    /// Nothing says whether it is `clang` or `clang++` that links.
    pub(super) language_is_open: bool,
    /// The arguments that are no input, which say how the program is linked.
    pub flags: Vec<String>,
}

/// `inputs` are the names of the only files that the link may use.
pub fn check<'a>(
    words: &[String],
    inputs: impl Iterator<Item = &'a str>,
) -> Result<CheckedLink, Fault> {
    let inputs: HashSet<_> = inputs.collect();
    let is_plain = |name: &&str| {
        name.split_once('/').is_some_and(|(folder, file)| {
            folder.parse::<u32>().is_ok()
                && !["", ".", ".."].contains(&file)
                && !file.contains(['/', '\0'])
        })
    };
    if !inputs.iter().all(is_plain) {
        return Err(Cause::Refused
            .fault("the name of each input must be a number, a slash and a file's name"));
    }
    // A worker may lack the libraries that the program's shared libraries need.
    let first = ["-Qunused-arguments", "-Wl,--allow-shlib-undefined"];
    let mut link = CheckedLink {
        arguments: first.map(str::to_owned).into(),
        mode: LinkMode::default(),
        language_is_open: true,
        flags: Vec::new(),
    };
    for argument in parse(words) {
        let kept = vet(&argument, &inputs).map_err(|(word, reason)| {
            let name = flags::printable_name(word);
            Cause::Refused.fault(format!(
                "it has {name}, which {reason}; take that out of the link"
            ))
        })?;
        if let Argument::Flag(words) | Argument::LinkerOption(words) = &argument {
            link.note(bare(&words[0]));
            link.flags.extend(words.iter().filter(|_| kept).cloned());
        }
        match &argument {
            // A program that is linked with a library by its path looks for it at that path.
            Argument::File(name) if name.ends_with(".so") || name.contains(".so.") => {
                let (folder, file) = name.split_once('/').unwrap_or_default();
                link.arguments
                    .extend([format!("-L{folder}"), format!("-l:{file}")]);
            }
            _ if kept => link.arguments.extend(argument.words()),
            _ => {}
        }
    }
    Ok(link)
}

impl CheckedLink {
    fn note(&mut self, option: &str) {
        match option {
            "gc-sections" | "no-gc-sections" => self.mode.drops_unused = option == "gc-sections",
            "shared" | "rdynamic" | "export-dynamic" | "E" => self.mode.exports_all = true,
            "driver-mode" => self.language_is_open = false,
            _ => {}
        }
    }
}

/// Whether the argument is passed on or left out, unless one of its words is refused.
fn vet<'a>(argument: &'a Argument, inputs: &HashSet<&str>) -> Result<bool, (&'a str, Reason)> {
    let (word, verdict) = match argument {
        Argument::Output(_) | Argument::Folder(_) => return Ok(false),
        Argument::File(name) | Argument::Script(_, name) => match inputs.contains(name.as_str()) {
            true => return Ok(true),
            false => (name, Err(Reason::Reads)),
        },
        Argument::Library(name) => (
            name,
            (!name.is_empty() && !name.contains('/'))
                .then_some(true)
                .ok_or(Reason::Reads),
        ),
        Argument::Flag(words) | Argument::LinkerOption(words) => {
            let verdict = match argument {
                Argument::Flag(_) => vet_flag(&words[0]),
                _ => vet_linker_option(bare(&words[0])),
            };
            match words.get(1).filter(|_| matches!(verdict, Ok(true))) {
                Some(value) if value.starts_with('@') => (value, Err(Reason::ResponseFile)),
                // It would take the next argument as its value.
                Some(value) if value.is_empty() || value.starts_with('-') => {
                    (&words[0], Err(Reason::Unknown))
                }
                _ => (&words[0], verdict),
            }
        }
    };
    verdict.map_err(|reason| (word.as_str(), reason))
}

fn vet_flag(flag: &str) -> Result<bool, Reason> {
    let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
    let ignored = [LEFT_OUT, IGNORED, IGNORED_WITH_VALUE, LEFT_OUT_WITH_VALUE];
    match name {
        _ if FOR_LINKS.has(name) || WITH_VALUE.has(name) => Ok(true),
        // A linker's name may have its version after it.
        "-fuse-ld"
            if LINKERS.has(value.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-')) =>
        {
            Ok(true)
        }
        "--ld-path" => Err(Reason::Loads),
        _ if ignored.iter().any(|list| list.has(name))
            || IGNORED_PREFIXES.starts(flag)
            || LEFT_OUT_PREFIXES.starts(flag) =>
        {
            Ok(false)
        }
        _ => flags::check_flag(flag).map(|()| true),
    }
}

fn vet_linker_option(name: &str) -> Result<bool, Reason> {
    match name {
        _ if SWITCHES.has(name) || VALUED.has(name) => Ok(true),
        _ if DROPPED.has(name) || DROPPED_VALUED.has(name) || DROPPED_PREFIXES.starts(name) => {
            Ok(false)
        }
        "plugin" | "load-pass-plugin" | "error-handling-script" => Err(Reason::Loads),
        _ => Err(Reason::Unknown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(line: &str) -> Result<CheckedLink, Fault> {
        check(
            &flags::split(line.as_bytes()),
            ["0/a.o", "1/v.map"].into_iter(),
        )
    }

    #[test]
    fn a_build_s_link_keeps_what_shapes_the_program_and_loses_what_writes_files() {
        let line = "-Os -DX -I inc -flto=thin -Wp,-DX=2 --param a=4 -s -shared 0/a.o -Wl,-znow,-soname,a.so,-Map,m -L lib -l m \
            -Xlinker --version-script -Xlinker 1/v.map -Wl,--dependency-file=d,--gc-sections -o a.so";
        let link = checked(line).unwrap();
        let kept =
            "-Os -shared 0/a.o -z now -soname a.so -lm --version-script 1/v.map --gc-sections";
        assert_eq!(link.arguments[2..].join(" ").replace("-Xlinker ", ""), kept);
        assert!(link.mode.drops_unused && link.mode.exports_all);
        assert_eq!(
            checked("0/a.o -Wl,--gc-sections,--no-gc-sections")
                .unwrap()
                .mode,
            LinkMode::default()
        );
    }

    #[test]
    fn nothing_but_the_inputs_is_named_however_it_is_passed() {
        for line in [
            "/etc/passwd",
            "@more",
            "-Wl,@more",
            "-Wl,-z,@more",
            "-Xlinker other.o",
            "-Wl,-T,/x",
            "-T/x",
            "-l:/x",
            "-Wl,-z",
            "-target -fplugin=x",
            "-Wl,-plugin,x.so",
            "--ld-path=/bin/sh",
            "-fuse-ld=./lld",
            "-specs=x",
        ] {
            assert!(checked(line).is_err(), "{line}");
        }
        assert!(check(&[], ["0/../a.o"].into_iter()).is_err());
    }
}
