//! The settings file. Its values become the defaults of the options with the same names, so flags
//! and `KILN_*` variables win over it, and each setting is declared and parsed in one place.

mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, Command, FromArgMatches, Parser};
use kiln_cli::config_file::{self, Format};
use kiln_client::{Error, Result};
use serde_json::Value;

use crate::options::{Globals, config_folder};

/// Each setting's values, as they would be typed after its flag.
type Defaults = BTreeMap<String, Vec<String>>;

/// Parses the command line over the settings file. Exits on `--help` or bad usage.
pub(crate) fn parse<T: Parser>() -> Result<T> {
    parse_from(&Vec::from_iter(env::args_os()), |error| error.exit())
}

/// The same for any words, of which the first is the program's name.
pub(crate) fn parse_from<T: Parser>(
    words: &[OsString],
    misuse: fn(clap::Error) -> Error,
) -> Result<T> {
    let mut matches = T::command().try_get_matches_from(words).map_err(misuse)?;
    let command = T::command();
    refuse_misspelt_variables(&command)?;
    let globals = Globals::from_arg_matches(&matches).map_err(misuse)?;
    if let Some(path) = file(&globals) {
        let defaults = read(&path, &command)?;
        let command = with_defaults(command, &defaults);
        matches = command.try_get_matches_from(words).map_err(misuse)?;
    }
    T::from_arg_matches(&matches).map_err(misuse)
}

/// What the parser has against its input, without the usage that follows.
pub(crate) fn bad_usage(error: clap::Error) -> Error {
    let text = error.to_string();
    let cause = text.split("\n\nUsage:").next().unwrap_or_default();
    let cause = cause.split("\n\nFor more").next().unwrap_or_default();
    Error::BadInput(cause.trim_start_matches("error: ").trim_end().to_owned())
}

/// Options that this command has no flags for, from their variables and the settings file.
pub(crate) fn group<T: clap::Args>(globals: &Globals) -> Result<T> {
    let defaults = defaults(globals)?;
    let command = T::augment_args(Command::new("kiln"));
    let matches = with_defaults(command, &defaults).try_get_matches_from(["kiln"]);
    T::from_arg_matches(&matches.map_err(bad_usage)?).map_err(bad_usage)
}

/// The names of the settings that a variable or the settings file gives.
pub(crate) fn given(globals: &Globals) -> Result<BTreeSet<String>> {
    let in_variables = settings_of(&globals.command_line).into_keys();
    let in_variables = in_variables.filter(|name| env::var_os(variable(name)).is_some());
    let in_file = defaults(globals)?.into_keys();
    Ok(in_variables.chain(in_file).collect())
}

/// What gives this command another value of the setting than the next command would have: its
/// variable, or a settings file that is not the usual one.
pub(crate) fn passing_source(globals: &Globals, setting: &str) -> Result<Option<String>> {
    if env::var_os(variable(setting)).is_some() {
        return Ok(Some(variable(setting)));
    }
    let Some(named) = &globals.config else {
        return Ok(None);
    };
    let usual = usual_file();
    if usual
        .as_ref()
        .is_some_and(|usual| usual.canonicalize().ok() == named.canonicalize().ok())
    {
        return Ok(None);
    }
    let read = |path: &Path| read(path, &globals.command_line);
    let mut usual = usual.and_then(|path| read(&path).ok()).unwrap_or_default();
    let differs = read(named)?.remove(setting) != usual.remove(setting);
    Ok(differs.then(|| format!("the `{setting}` of {}", named.display())))
}

/// Whether the command line itself gives this setting, which the command must have.
pub(crate) fn is_flag(globals: &Globals, setting: &str) -> bool {
    let matches = globals.command_line.clone().get_matches();
    let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
    levels.last().and_then(|level| level.value_source(setting)) == Some(ValueSource::CommandLine)
}

pub(crate) fn variable(setting: &str) -> String {
    format!("KILN_{}", setting.to_uppercase())
}

/// Scripts have `KILN_*` variables of their own, so only one slip from a setting's name is an error.
fn refuse_misspelt_variables(command: &Command) -> Result<()> {
    let settings = settings_of(command).into_keys();
    let known = settings.chain(["config".to_owned()]);
    let known: BTreeSet<_> = known.map(|name| variable(&name)).collect();
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("KILN_") && !known.contains(name)) {
        let is_near = |valid: &&String| strsim::osa_distance(&name.to_uppercase(), valid) <= 1;
        if let Some(valid) = known.iter().find(is_near) {
            return Err(Error::BadInput(format!(
                "the variable {name} is no setting; the nearest is {valid}. Correct it or unset it"
            )));
        }
    }
    Ok(())
}

fn defaults(globals: &Globals) -> Result<Defaults> {
    let read = |path: PathBuf| read(&path, &globals.command_line);
    Ok(file(globals).map(read).transpose()?.unwrap_or_default())
}

fn file(globals: &Globals) -> Option<PathBuf> {
    globals.config.clone().or_else(usual_file)
}

fn usual_file() -> Option<PathBuf> {
    Some(config_folder()?.join("config.toml")).filter(|path| path.exists())
}

fn is_setting(option: &Arg) -> bool {
    option.get_env().is_some() && option.get_id() != "config"
}

fn settings_of(command: &Command) -> BTreeMap<String, Arg> {
    let own = command.get_arguments().filter(|option| is_setting(option));
    let own = own.map(|option| (option.get_id().to_string(), option.clone()));
    command
        .get_subcommands()
        .flat_map(settings_of)
        .chain(own)
        .collect()
}

fn with_defaults(command: Command, defaults: &Defaults) -> Command {
    command
        .mut_args(|option| match defaults.get(option.get_id().as_str()) {
            Some(values) if is_setting(&option) => option.default_values(values),
            _ => option,
        })
        .mut_subcommands(|subcommand| with_defaults(subcommand, defaults))
}

fn read(path: &Path, command: &Command) -> Result<Defaults> {
    let known = settings_of(command);
    let file: BTreeMap<String, Value> = config_file::read(path, Format::Toml)?;
    let fault = |key: &str, problem: String| match config_file::line_of_key(path, Format::Toml, key)
    {
        Some(line) => Error::file(path, format_args!("line {line}: {problem}")),
        None => Error::file(path, problem),
    };
    let check = |(key, value): (String, Value)| {
        let Some(option) = known.get(&key) else {
            let names = known.keys().map(String::as_str);
            return Err(fault(&key, config_file::unknown_key(&key, &key, names)));
        };
        let folder = path.parent().unwrap_or(Path::new(""));
        match value::arguments(option, value, folder) {
            Ok(arguments) => Ok((key, arguments)),
            Err(problem) => Err(fault(&key, format!("`{key}`: {problem}"))),
        }
    };
    file.into_iter().map(check).collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn a_setting_has_one_name_as_key_flag_and_variable() {
        Cli::command().debug_assert();
        let settings = settings_of(&Cli::command());
        assert!(settings.contains_key("database_url"));
        for (key, option) in settings {
            assert_eq!(option.get_long().unwrap(), key.replace('_', "-"));
            assert_eq!(
                option.get_env().unwrap(),
                &*format!("KILN_{}", key.to_uppercase())
            );
        }
    }
}
