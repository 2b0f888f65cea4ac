//! MLGO's `--gin_files` and `--gin_bindings`, as far as they bear on a trace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kiln_client::{Error, Result};

use super::Source;
use crate::config_file;
use crate::programs::Programs;

const MAX_BYTES: u64 = 1 << 20;
const MOST_INCLUDES: usize = 16;
const TAKEN: &str = "clang_path, llvm_size_path, launcher_path, add_flags, delete_flags, replace_flags and config_registry.get_configuration.implementation";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Programs and flags, as MLGO names them")]
pub(crate) struct Gin {
    /// A gin file, such as MLGO's common.gin; repeatable
    #[arg(long = "gin_files", alias = "gin-files", value_name = "FILE")]
    gin_files: Vec<PathBuf>,
    /// A binding for a program's path or a list of flags, over those of the files; repeatable
    #[arg(
        long = "gin_bindings",
        alias = "gin-bindings",
        value_name = "NAME=VALUE"
    )]
    gin_bindings: Vec<String>,
}

/// Each name's last value, with where that was given.
#[derive(Default)]
struct Bindings(BTreeMap<String, (String, String)>);

/// What the bindings come to.
#[derive(Default)]
pub(crate) struct Settings {
    programs: Programs,
    added: Vec<String>,
    deleted: Vec<String>,
    replaced: BTreeMap<String, String>,
}

impl Gin {
    pub(crate) fn settings(&self) -> Result<Settings> {
        let mut bindings = Bindings::default();
        (self.gin_files.iter()).try_for_each(|path| bindings.read(path, MOST_INCLUDES))?;
        (self.gin_bindings.iter())
            .try_for_each(|text| bindings.parse(text, "--gin_bindings", MOST_INCLUDES))?;
        bindings.settings()
    }
}

impl Settings {
    /// The programs that flags name come first.
    pub(crate) fn programs(self, flags: Programs) -> Programs {
        Programs {
            clang_path: flags.clang_path.or(self.programs.clang_path),
            llvm_size_path: flags.llvm_size_path.or(self.programs.llvm_size_path),
            launcher_path: flags.launcher_path.or(self.programs.launcher_path),
        }
    }

    pub(crate) fn add_to(self, source: &mut Source) {
        source.additional_flags.extend(self.added);
        source.delete_flags.extend(self.deleted);
        source.replace_flags.extend(self.replaced);
    }
}

/// Calls `each` for every character of Python's that is outside a string and a comment, and returns
/// the text without its comments, and the strings.
fn scan(line: &str, mut each: impl FnMut(char)) -> (&str, Vec<String>) {
    let (mut characters, mut strings) = (line.char_indices(), Vec::new());
    while let Some((at, character)) = characters.next() {
        match character {
            '#' => return (&line[..at], strings),
            '"' | '\'' => {
                let mut text = String::new();
                while let Some((_, inner)) =
                    characters.next().filter(|&(_, inner)| inner != character)
                {
                    text.extend(if inner == '\\' {
                        characters.next().map(|(_, it)| it)
                    } else {
                        Some(inner)
                    });
                }
                strings.push(text);
            }
            _ => each(character),
        }
    }
    (line, strings)
}

/// The strings of a string, tuple, list or dict. `None` has none.
fn strings(value: &str) -> Option<Vec<String>> {
    let mut rest = String::new();
    let (_, strings) = scan(value, |character| rest.push(character));
    let is_punctuation =
        |character: char| character.is_whitespace() || "()[]{},:".contains(character);
    (value == "None" || rest.chars().all(is_punctuation)).then_some(strings)
}

impl Bindings {
    fn read(&mut self, path: &Path, includes: usize) -> Result<()> {
        let text = config_file::read_text(path, MAX_BYTES)?;
        self.parse(&text, &path.display().to_string(), includes)
    }

    fn parse(&mut self, text: &str, origin: &str, includes: usize) -> Result<()> {
        let bad = |problem: String| Error::BadInput(format!("{origin}: {problem}"));
        let (mut statement, mut depth) = (String::new(), 0);
        for line in text.lines() {
            let step = |character| {
                depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character))
            };
            statement.extend([scan(line, step).0.trim(), " "]);
            if depth > 0 {
                continue;
            }
            let whole = std::mem::take(&mut statement);
            match (whole.split_whitespace().next(), whole.split_once('=')) {
                (None | Some("import" | "from"), _) => {}
                (Some("include"), _) if includes == 0 => {
                    return Err(bad("it includes itself".into()));
                }
                (Some("include"), _) => {
                    self.read(Path::new(&scan(&whole, drop).1.concat()), includes - 1)?
                }
                (_, Some((name, value))) => {
                    self.0.insert(
                        name.trim().to_owned(),
                        (value.trim().to_owned(), origin.to_owned()),
                    );
                }
                (_, None) => return Err(bad(format!("{:?} is not NAME=VALUE", whole.trim()))),
            }
        }
        match depth {
            ..=0 => Ok(()),
            _ => Err(bad(format!(
                "a bracket is not closed in {:?}",
                statement.trim()
            ))),
        }
    }

    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        let is_used_macro = |name| {
            self.0
                .values()
                .any(|(value, _)| value.strip_prefix('%') == Some(name))
        };
        // A binding of a runner's argument comes after the macro of the same name, and so wins.
        let mut all = Vec::from_iter(&self.0);
        all.sort_by_key(|(name, _)| name.contains('.'));
        for (name, (value, origin)) in all {
            let bad = |problem: &str| {
                Error::BadInput(format!("{origin}: {}: {problem}", name.escape_debug()))
            };
            let value = match value.strip_prefix('%') {
                Some(name) => {
                    &self
                        .0
                        .get(name)
                        .ok_or_else(|| bad("its macro is not defined"))?
                        .0
                }
                None => value,
            };
            let list = || {
                strings(value).ok_or_else(|| bad("its text needs quotes, as in \"NAME='text'\""))
            };
            let path = || Ok::<_, Error>(list()?.pop().map(PathBuf::from));
            match name.rsplit('.').next().unwrap_or(name) {
                "clang_path" => settings.programs.clang_path = path()?,
                "llvm_size_path" => settings.programs.llvm_size_path = path()?,
                "launcher_path" => settings.programs.launcher_path = path()?,
                "add_flags" => settings.added = list()?,
                "delete_flags" => settings.deleted = list()?,
                "replace_flags" => {
                    let list = list()?;
                    settings.replaced = list
                        .as_chunks()
                        .0
                        .iter()
                        .cloned()
                        .map(|[flag, value]| (flag, value))
                        .collect();
                }
                "implementation" if value.ends_with("InliningConfig") => {}
                "implementation" => {
                    return Err(bad(
                        "only @configs.InliningConfig can be traced with a stock clang",
                    ));
                }
                "ir2vec_vocab_path" if value == "None" => {}
                _ if is_used_macro(name) => {}
                _ => {
                    return Err(bad(&format!(
                        "Kiln does not take this binding; it takes {TAKEN}"
                    )));
                }
            }
        }
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str) -> Result<Settings> {
        let gin_bindings = vec![text.to_owned()];
        Gin {
            gin_bindings,
            ..Gin::default()
        }
        .settings()
    }

    #[test]
    fn macros_comments_and_lists_over_several_lines_are_read() {
        let text = "import a.b\r\nclang_path=None\nr.Runner.clang_path = %clang_path # why\n\
            clang_path = \"/a #b/it's\"\nc.flags_to_add.add_flags=(\n  '-mllvm', # ) \n '-x=1,2',\n)\n\
            c.replace_flags={'-a': 'b'}\nlauncher_path=None";
        let settings = settings(text).unwrap();
        assert_eq!(settings.programs.clang_path, Some("/a #b/it's".into()));
        assert_eq!(settings.programs.launcher_path, None);
        assert_eq!(settings.added, ["-mllvm", "-x=1,2"]);
        assert_eq!(settings.replaced, [("-a".into(), "b".into())].into());
    }

    #[test]
    fn any_other_binding_is_refused_by_name() {
        for (text, part) in [
            ("train_eval.batch_size=64", "train_eval.batch_size"),
            ("ir2vec_vocab_path='v'", "ir2vec_vocab_path"),
            (
                "config_registry.get_configuration.implementation=@configs.RegallocEvictionConfig",
                "InliningConfig",
            ),
            ("clang_path=/bin/clang", "quotes"),
            ("clang_path=%tool", "macro"),
            ("add_flags=('a',", "bracket"),
            ("clang_path", "NAME=VALUE"),
        ] {
            let message = settings(text).err().unwrap().to_string();
            assert!(message.contains(part), "{message}");
        }
    }
}
