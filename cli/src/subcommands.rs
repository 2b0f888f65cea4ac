//! The job kinds' subcommands, for the binary's parser.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{ArgMatches, FromArgMatches};
use kiln_client::Result;
use kiln_proto::each_kind;

use crate::command::{Command, JobArgs, Subcommand};
use crate::programs::Programs;
use crate::run::Run;
use crate::terminal::Output;

/// One of the subcommands of `kiln bench` or, without `BENCH`, of `kiln`.
#[derive(Debug)]
pub struct JobCommand<const BENCH: bool>(Box<dyn JobArgs>);

impl<const BENCH: bool> JobCommand<BENCH> {
    fn all() -> impl Iterator<Item = Subcommand> {
        let all = each_kind!(K => K::SUBCOMMAND).into_iter().flatten();
        all.filter(|subcommand| subcommand.is_bench == BENCH)
    }

    pub fn programs(&self) -> Result<Programs> {
        self.0.programs()
    }

    /// The dataset that a worker of this command needs, if the job can read its table in place.
    pub fn read_in_place(&mut self) -> Option<(String, PathBuf)> {
        self.0.read_in_place()
    }

    /// Makes every check that needs no service. Nothing, if the flags ask for no job.
    pub fn prepare(self, output: Output) -> Result<Option<Run>> {
        self.0.prepare(output)
    }
}

impl<const BENCH: bool> clap::Subcommand for JobCommand<BENCH> {
    fn augment_subcommands(parent: clap::Command) -> clap::Command {
        let build = |it: Subcommand| (it.add_flags)(clap::Command::new(it.name)).about(it.about);
        parent.subcommands(Self::all().map(build))
    }

    fn augment_subcommands_for_update(parent: clap::Command) -> clap::Command {
        Self::augment_subcommands(parent)
    }

    fn has_subcommand(name: &str) -> bool {
        Self::all().any(|subcommand| subcommand.name == name)
    }
}

impl<const BENCH: bool> FromArgMatches for JobCommand<BENCH> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |it: Subcommand| matches.subcommand_matches(it.name).map(it.parse);
        let parsed = Self::all().find_map(given);
        parsed
            .ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?
            .map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
