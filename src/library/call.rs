//! A command with its arguments and named options, and the command line that it stands for.

use std::ffi::OsString;

use clap::{Arg, CommandFactory};
use kiln_cli::config_file::unknown_key;
use kiln_client::{Error, Result};
use serde_json::Value;

use crate::cli::Cli;
use crate::settings;

/// The flag without which a job command must say where its files go.
const DETACH: &str = "detach";

#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The subcommand, as in `["bench", "model"]`.
    pub command: Vec<String>,
    pub arguments: Vec<OsString>,
    /// By their flags' names, with `_` for `-`.
    pub options: Vec<(String, Given)>,
    /// For `submit`, what the job file would hold.
    pub content: Option<Value>,
}

#[derive(Clone, Debug)]
pub enum Given {
    Switch(bool),
    /// The flag is repeated for each.
    Values(Vec<OsString>),
}

impl Call {
    /// `globals` come before the subcommand.
    pub(super) fn parse(&self, globals: &[OsString]) -> Result<Cli> {
        let definition = self.definition()?;
        let mut words = [&["kiln".into()], globals].concat();
        words.extend(self.command.iter().map(OsString::from));
        words.extend(self.flags(&definition)?);
        let has_out = self.options.iter().any(|(name, _)| name == "out");
        if !has_out && definition.get_arguments().any(|it| it.get_id() == DETACH) {
            words.push(format!("--{DETACH}").into());
        }
        // After `--` nothing is taken for a flag, but a command may keep that place for its last list.
        let positionals = Vec::from_iter(definition.get_positionals());
        let before = positionals.iter().position(|it| it.is_last_set());
        let (first, rest) =
            (self.arguments).split_at(before.unwrap_or(0).min(self.arguments.len()));
        words.extend([first, &["--".into()], rest].concat());

        let mut cli: Cli = settings::parse_from(&words, settings::bad_usage)?;
        cli.globals.command_line = Cli::command();
        Ok(cli)
    }

    /// The options as words of a command line.
    pub(super) fn flags(&self, definition: &clap::Command) -> Result<Vec<OsString>> {
        let mut words = Vec::new();
        for (name, given) in &self.options {
            let option = find(definition, name)?;
            let flag = format!("--{}", option.get_long().unwrap_or_default());
            let with =
                |value: &OsString| OsString::from_iter([flag.as_ref(), "=".as_ref(), &**value]);
            match (given, option.get_action().takes_values()) {
                (Given::Switch(true), false) => words.push(flag.into()),
                (Given::Switch(false), false) => {}
                (Given::Switch(value), true) => words.push(with(&value.to_string().into())),
                (Given::Values(values), true) => words.extend(values.iter().map(with)),
                (Given::Values(_), false) => {
                    return Err(Error::BadInput(format!("`{name}` must be true or false")));
                }
            }
        }
        Ok(words)
    }

    /// The given options that the command's help has under a heading that starts so.
    pub(super) fn options_under(&self, heading: &str) -> Result<Vec<&str>> {
        let definition = self.definition()?;
        let is_under = |name: &&str| {
            let found = find(&definition, name).ok().and_then(Arg::get_help_heading);
            found.is_some_and(|it| it.starts_with(heading))
        };
        let names = self.options.iter().map(|(name, _)| name.as_str());
        Ok(names.filter(is_under).collect())
    }

    fn definition(&self) -> Result<clap::Command> {
        self.command
            .iter()
            .try_fold(Cli::command(), |parent, name| {
                parent.find_subcommand(name).cloned().ok_or_else(|| {
                    let known =
                        Vec::from_iter(parent.get_subcommands().map(clap::Command::get_name));
                    let known = known.join(", ");
                    Error::BadInput(format!("there is no command `{name}`; choose from {known}"))
                })
            })
    }
}

fn find<'a>(definition: &'a clap::Command, name: &str) -> Result<&'a Arg> {
    let options = definition
        .get_arguments()
        .filter(|it| it.get_id() != DETACH);
    let named =
        Vec::from_iter(options.filter_map(|it| Some((it.get_long()?.replace('-', "_"), it))));
    let found = named.iter().find(|(known, _)| known == name);
    found.map(|&(_, option)| option).ok_or_else(|| {
        Error::BadInput(unknown_key(
            name,
            name,
            named.iter().map(|(known, _)| known.as_str()),
        ))
    })
}
