//! Vetting a module's command, which is untrusted. A flag passes only if it is of a kind that is
//! known to do nothing but steer code generation.

pub(crate) mod lists;
mod spelling;

use std::collections::BTreeMap;

use crate::{Cause, Fault};
use lists::*;
pub(crate) use spelling::{is_c, is_program, is_source};
pub use spelling::{split, tidy};

/// A command that is safe to give to clang, without input or output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckedCommand(Vec<String>);

impl CheckedCommand {
    pub fn arguments(&self) -> &[String] {
        &self.0
    }
}

/// The changes to make to each module's command, as MLGO makes them.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    /// Flags that start with one of these are left out, with their values.
    pub deleted: Vec<String>,
    /// A new value for each of these flags, which must be there once.
    pub replaced: BTreeMap<String, String>,
    pub added: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
enum FlagError {
    #[error("its command has {flag} {count} times, and replace_flags needs it once")]
    NotOnce { flag: String, count: usize },
    #[error("its command has `{word}`, which is neither a flag nor a source file")]
    StrayWord { word: String },
    #[error("its command is empty")]
    EmptyCommand,
    #[error("{flag} lacks its value")]
    MissingValue { flag: String },
    #[error("its command has {name}, which {reason}; leave it out with --delete_flags={name}")]
    Flag { name: String, reason: Reason },
    #[error(
        "its command has {name}, which has a value that {reason}; leave it out with --delete_flags={name}"
    )]
    Value { name: String, reason: Reason },
}

/// Why an argument may not reach clang.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Reason {
    #[error("loads or runs code")]
    Loads,
    #[error("writes a file")]
    Writes,
    #[error("reads a file outside the corpus")]
    Reads,
    #[error("reads or writes a file")]
    ReadsOrWrites,
    #[error("takes arguments from a file")]
    ResponseFile,
    #[error("is not known to be safe")]
    Unknown,
}

/// The command is for `clang -cc1` if it has that program's flags, and otherwise for the driver.
pub fn check(command: &[String], edits: &Edits) -> Result<CheckedCommand, Fault> {
    let refuse = |error: FlagError| Cause::Refused.fault(error);
    if command.iter().all(String::is_empty) {
        return Err(refuse(FlagError::EmptyCommand));
    }
    let mut command = tidy(command);
    replace_values(&mut command, &edits.replaced).map_err(refuse)?;
    let (mut kept, command) = match command.as_slice() {
        [first, rest @ ..] if first == "-cc1" => (vec![first.clone()], rest),
        all => (vec!["-c".to_owned(), "-Qunused-arguments".to_owned()], all),
    };
    let is_driver = kept[0] != "-cc1";
    for (flags, deleted) in [(command, &edits.deleted[..]), (&edits.added, &[])] {
        let (mut for_cc1, mut kept_for_cc1) = (Vec::new(), Vec::new());
        filter_flags(flags, deleted, &mut kept, is_driver.then_some(&mut for_cc1))
            .map_err(refuse)?;
        filter_flags(&for_cc1, deleted, &mut kept_for_cc1, None).map_err(refuse)?;
        kept.extend(
            kept_for_cc1
                .into_iter()
                .flat_map(|flag| ["-Xclang".into(), flag]),
        );
    }
    Ok(CheckedCommand(kept))
}

fn replace_values(
    command: &mut [String],
    values: &BTreeMap<String, String>,
) -> Result<(), FlagError> {
    for (flag, value) in values {
        let places = (0..command.len()).filter(|&at| command[at].split('=').next() == Some(flag));
        match *Vec::from_iter(places) {
            [at] if command[at] == *flag && at + 1 < command.len() => {
                command[at + 1].clone_from(value)
            }
            [at] => command[at] = format!("{flag}={value}"),
            ref others => {
                let (flag, count) = (printable_name(flag), others.len());
                return Err(FlagError::NotOnce { flag, count });
            }
        }
    }
    Ok(())
}

/// `for_cc1` collects the arguments that `-Xclang` passes on, which are a command of their own.
fn filter_flags(
    command: &[String],
    deleted: &[String],
    kept: &mut Vec<String>,
    mut for_cc1: Option<&mut Vec<String>>,
) -> Result<(), FlagError> {
    let is_deleted = |flag: &str| deleted.iter().any(|prefix| flag.starts_with(prefix));
    let mut arguments = command.iter().peekable();
    while let Some(flag) = arguments.next() {
        let name = flag.split('=').next().unwrap_or(flag);
        let with_value = if for_cc1.is_some() {
            DRIVER_WITH_VALUE
        } else {
            WITH_VALUE
        };
        let takes_value = with_value.has(flag) || IGNORED_WITH_VALUE.has(flag);
        let value = arguments.next_if(|next| {
            takes_value || is_deleted(flag) && name == flag && !next.starts_with('-')
        });
        if is_deleted(flag) {
            continue;
        }
        match (flag.as_str(), value, &mut for_cc1) {
            (_, None, _) if takes_value => {
                return Err(FlagError::MissingValue { flag: flag.clone() });
            }
            ("-Xclang", Some(value), Some(for_cc1)) => for_cc1.push(value.clone()),
            ("-mllvm", Some(value), _) if is_deleted(value) || REPLACED_FOR_LLVM.starts(value) => {}
            ("-mllvm", Some(value), _) => {
                check_for_llvm(value)?;
                kept.extend([flag.clone(), value.clone()]);
            }
            (_, Some(_), _) if IGNORED_WITH_VALUE.has(flag) => {}
            (_, Some(value), _) => {
                check_value(flag, value)?;
                kept.extend([flag.clone(), value.clone()]);
            }
            _ if flag.is_empty() || IGNORED.has(name) || IGNORED_PREFIXES.starts(flag) => {}
            _ if !flag.starts_with(['-', '@']) => {
                let word = printable_name(flag);
                return Err(FlagError::StrayWord { word });
            }
            _ => {
                check_flag(flag).map_err(|reason| FlagError::Flag {
                    name: printable_name(flag),
                    reason,
                })?;
                kept.push(flag.clone());
            }
        }
    }
    Ok(())
}

/// A flag without its value, fit to be shown on a terminal.
pub(crate) fn printable_name(flag: &str) -> String {
    let name: String = flag
        .split('=')
        .next()
        .unwrap_or(flag)
        .chars()
        .take(80)
        .collect();
    name.escape_debug().to_string()
}

/// What an argument is known to do, wherever it stands.
fn danger(argument: &str) -> Option<Reason> {
    let dangers = [
        (LOADS, Reason::Loads),
        (WRITES, Reason::Writes),
        (READS, Reason::Reads),
        (RESPONSE_FILES, Reason::ResponseFile),
    ];
    let found = dangers.into_iter().find(|(list, _)| list.starts(argument));
    found.map(|(_, reason)| reason)
}

/// For a flag without a separate value.
pub(crate) fn check_flag(flag: &str) -> Result<(), Reason> {
    let name = flag.split('=').next().unwrap_or(flag);
    match danger(flag) {
        Some(reason) => Err(reason),
        None if flag.starts_with("-o") && name != "-object-file-name" => Err(Reason::Writes),
        None if ALONE.has(name) || NAMES_A_PATH.has(name) => Ok(()),
        // A value of these families is a choice or a number, never a place.
        None if FAMILIES.starts(flag) && !flag.contains('/') && !names_a_file(flag) => Ok(()),
        None => Err(Reason::Unknown),
    }
}

fn names_a_file(flag: &str) -> bool {
    let name = flag.split_once('=').map_or("", |(name, _)| name);
    name.rsplit('-')
        .next()
        .is_some_and(|word| FILE_WORDS.has(word))
}

/// Clang would read a value as a flag if some flag before it swallowed the one that it belongs to.
fn check_value(flag: &str, value: &str) -> Result<(), FlagError> {
    match danger(value) {
        Some(reason) => Err(FlagError::Value {
            name: printable_name(flag),
            reason,
        }),
        None => Ok(()),
    }
}

/// LLVM has thousands of options. Switches and numbers pass, unless their names speak of output.
fn check_for_llvm(option: &str) -> Result<(), FlagError> {
    let (name, value) = option.split_once('=').unwrap_or((option, "true"));
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    let is_word = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-_".contains(c))
    };
    let mut words = name.split('-');
    let loads = name.trim_start_matches('-') == "load";
    let reason = if loads || words.clone().any(|word| LLVM_LOADS.has(word)) {
        Reason::Loads
    } else if words.any(|word| FILE_WORDS.has(word) || LLVM_WRITES.has(word)) {
        Reason::ReadsOrWrites
    } else if let Some(reason) = danger(option) {
        reason
    } else if is_number(option)
        || name.starts_with('-') && (is_number(value) || matches!(value, "true" | "false"))
        || LLVM_CHOICES.has(name.trim_start_matches('-')) && is_word(value)
    {
        return Ok(());
    } else {
        Reason::Unknown
    };
    Err(FlagError::Flag {
        name: printable_name(option),
        reason,
    })
}

#[cfg(test)]
mod tests;
