//! Vetting a module's command, which is untrusted. A flag passes only if it is of a kind that is
//! known to do nothing but steer code generation.

mod lists;

use crate::{Cause, Fault};
use lists::*;

/// A command that is safe to give to clang, without input or output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckedCommand(Vec<String>);

impl CheckedCommand {
    pub fn arguments(&self) -> &[String] {
        &self.0
    }
}

#[derive(Debug, thiserror::Error)]
enum FlagError {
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
enum Reason {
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
    #[error("is not a flag")]
    NotAFlag,
    #[error("is not known to be safe")]
    Unknown,
}

/// Splits the content of a `.cmd` file.
pub fn split(command: &[u8]) -> Vec<String> {
    let command = String::from_utf8_lossy(command);
    let arguments = command.trim_end_matches(['\0', '\r', '\n']).split('\0');
    arguments.map(str::to_owned).collect()
}

/// The command is for `clang -cc1` if it starts so, and otherwise for the driver. Flags that start
/// with one of `deleted` are left out, with their values, and then `added` are appended.
pub fn check(
    command: &[String],
    deleted: &[String],
    added: &[String],
) -> Result<CheckedCommand, Fault> {
    let refuse = |error: FlagError| Cause::Refused.fault(error);
    let (mut kept, command) = match command {
        [first, rest @ ..] if first == "-cc1" => (vec![first.clone()], rest),
        [] => return Err(refuse(FlagError::EmptyCommand)),
        [only] if only.is_empty() => return Err(refuse(FlagError::EmptyCommand)),
        all => (vec!["-c".to_owned(), "-Qunused-arguments".to_owned()], all),
    };
    let is_driver = kept[0] != "-cc1";
    for (flags, deleted) in [(command, deleted), (added, &[])] {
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
            _ => {
                check_flag(flag, name)?;
                kept.push(flag.clone());
            }
        }
    }
    Ok(())
}

/// A flag without its value, fit to be shown on a terminal.
fn printable_name(flag: &str) -> String {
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

fn check_flag(flag: &str, name: &str) -> Result<(), FlagError> {
    let is_output = flag.starts_with("-o") && !flag.starts_with("-object-file-name");
    let reason = match danger(flag) {
        Some(reason) => reason,
        None if !flag.starts_with('-') => Reason::NotAFlag,
        None if is_output => Reason::Writes,
        None if ALONE.has(name) || NAMES_A_PATH.has(name) => return Ok(()),
        // A value of these families is a choice or a number, never a place.
        None if FAMILIES.starts(flag) && !flag.contains('/') && !names_a_file(flag) => {
            return Ok(());
        }
        None => Reason::Unknown,
    };
    Err(FlagError::Flag {
        name: printable_name(flag),
        reason,
    })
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
