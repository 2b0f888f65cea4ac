//! Commands as people save them: pasted from a build's log, with the compiler and its files.

use std::path::Path;

use super::lists::{DRIVER_WITH_VALUE, IGNORED_WITH_VALUE, List, SOURCES, WITH_VALUE, WRAPPERS};

/// Only `clang -cc1` takes these.
const OF_CC1: List = List("-emit-obj -triple -target-cpu -mrelocation-model -main-file-name");

/// Splits the content of a `.cmd` file, at its NULs or else as a shell would.
pub fn split(command: &[u8]) -> Vec<String> {
    let whole = String::from_utf8_lossy(command);
    let whole = whole.trim_end_matches(['\0', '\r', '\n']);
    let text = kiln_config_reader::decode(command);
    let text = text
        .as_deref()
        .or(Some(whole).filter(|text| !text.contains('\0')));
    let words = text.and_then(|text| shlex::split(&text.replace("\r\n", "\n")));
    words.unwrap_or_else(|| whole.split('\0').map(str::to_owned).collect())
}

pub(crate) fn is_source(word: &str) -> bool {
    let ending = Path::new(word).extension().and_then(|end| end.to_str());
    !word.starts_with(['-', '@']) && ending.is_some_and(|ending| SOURCES.has(ending))
}

pub(crate) fn is_c(source: &str) -> bool {
    [".c", ".i", ".m"]
        .iter()
        .any(|ending| source.ends_with(ending))
}

/// Whether the word names a compiler, such as `/usr/bin/clang++-19`, or a wrapper of one.
pub(crate) fn is_program(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    let compiler = |part| List("clang clang++ cc c++ gcc g++").has(part);
    // Such as `gcc-compat.o`. A compiler's name has dots only in its versions.
    let mut endings = name.split('.').skip(1);
    let is_input = endings.any(|ending| ending.starts_with(char::is_alphabetic));
    let is_compiler = !is_input && name.split('-').any(compiler);
    !word.starts_with(['-', '@']) && (WRAPPERS.has(name) || is_compiler)
}

/// The command without its program, source and output, and with all that it needs to give an
/// object. MLGO takes this form.
pub fn tidy(command: &[String]) -> Vec<String> {
    let start = command.iter().take_while(|word| is_program(word)).count();
    let (mut words, mut kept) = (command[start..].iter(), Vec::new());
    let mut is_cc1 = command.get(start).is_some_and(|first| first == "-cc1");
    words.by_ref().take(is_cc1.into()).for_each(drop);
    while let Some(word) = words.next() {
        let lists = [WITH_VALUE, DRIVER_WITH_VALUE, IGNORED_WITH_VALUE];
        let takes_value = word == "-o" || lists.iter().any(|list| list.has(word));
        let value = words.by_ref().take(takes_value.into()).next();
        is_cc1 |= OF_CC1.has(word);
        let is_output =
            word == "-o" || word.starts_with("-o") && word.ends_with(".o") && !word.contains('=');
        if !(is_output || is_source(word) || word == "--") {
            kept.extend([word].into_iter().chain(value).cloned());
        }
    }
    let action = if is_cc1 { "-emit-obj" } else { "-c" };
    let lacking = (!kept.iter().any(|word| word == action)).then_some(action);
    let first = is_cc1.then_some("-cc1").into_iter().chain(lacking);
    first.map(str::to_owned).chain(kept).collect()
}
