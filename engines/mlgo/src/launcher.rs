//! `kiln cc`: running one command of a normal build, and answering its clang live.

mod advice;
mod capture;
mod command;
mod host;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::{fs, io};

use sha2::{Digest, Sha256};

use crate::channel::Asking;
use crate::policy::PolicyError;
use crate::sites::DEFAULT;
use crate::{Abilities, Decisions, DefaultSlot, Policy, VERSION};
use advice::Advice;
use capture::Capture;
use command::{Action, Command};
use host::{Host, Streams};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Machine(#[from] io::Error),
}

pub struct Launcher {
    /// Without one, the built-in policy decides in the compiles that suit it.
    pub policy: Option<Policy>,
    pub decisions: Option<Decisions>,
    /// The folder of a corpus to add to.
    pub capture: Option<PathBuf>,
    pub warn: fn(&str),
}

impl Launcher {
    /// Runs the compiler and arguments in `words`. A command that Kiln has no part in replaces this
    /// process.
    pub fn run(&self, words: &[OsString]) -> Result<ExitStatus, Error> {
        let command = Command::parse(words)?;
        let capture = match &self.capture {
            Some(folder) => Capture::start(folder, &command, self.warn)?,
            None => None,
        };
        let flags = capture.as_ref().map_or(Vec::new(), Capture::flags);
        let status = match (self.advisers(&command)?, &capture) {
            (Some(advisers), _) => advisers.run(&command, &flags)?,
            (None, Some(_)) => command
                .with(&flags)
                .status()
                .map_err(command.not_started())?,
            (None, None) => return Err(command.not_started()(command.with(&flags).exec())),
        };
        match capture {
            Some(capture) if status.success() => capture.finish()?,
            _ => {}
        }
        Ok(status)
    }

    /// Nothing, if the heuristic is to decide everything.
    fn advisers(&self, command: &Command) -> Result<Option<Advisers<'_>>, Error> {
        if !command.inlines() {
            return Ok(None);
        }
        let policy = match &self.policy {
            Some(policy) => policy,
            None if command.suits_built_in_policy() => Policy::built_in(),
            None => Policy::heuristic(),
        };
        let decisions = self
            .decisions
            .as_ref()
            .filter(|_| command.can_be_recorded());
        if policy.is_heuristic() && decisions.is_none() {
            return Ok(None);
        }
        command.check_wrappers()?;
        let host = Host::open()?;
        let Some(clang) = host.abilities(command)? else {
            let named = self.policy.is_some() || self.decisions.is_some();
            if host.is_new(command)? || named {
                (self.warn)(&format!(
                    "{} is not clang 19 or later, so it makes its own inlining decisions",
                    command.compiler()
                ));
            }
            return Ok(None);
        };
        policy.check(&clang)?;
        Ok(Some(Advisers {
            host,
            clang,
            policy,
            decisions,
        }))
    }
}

struct Advisers<'a> {
    host: Host,
    clang: Abilities,
    policy: &'a Policy,
    decisions: Option<&'a Decisions>,
}

impl Advisers<'_> {
    /// Whether a module is one that was tuned shows only as clang goes on. If it turns out not to
    /// be, the command runs again without those decisions.
    fn run(&self, command: &Command, flags: &[String]) -> Result<ExitStatus, Error> {
        let advice_from = |decisions| Advice::new(self.policy, decisions, command);
        let mut advice = advice_from(self.decisions);
        let status = self.attempt(command, flags, &mut advice, Streams::Passed)?;
        let (Some(decisions), true) = (self.decisions, status.success()) else {
            return Ok(status);
        };
        let mut again = match (&command.action, advice.misled()) {
            (Action::Link, misled) if misled.is_empty() => return Ok(status),
            (Action::Link, misled) => advice_from(self.decisions).without(misled),
            // If clang asked nothing, ccache may have had the object of an earlier first attempt.
            _ if advice.was_asked && !advice.used_recordings => return Ok(status),
            _ if !advice.was_asked && !command.may_be_cached() => return Ok(status),
            _ if decisions.has_code_of(&fs::read(command.output())?) => return Ok(status),
            _ => advice_from(None),
        };
        // The first attempt has printed the diagnostics.
        self.attempt(command, flags, &mut again, Streams::OnlyOnFailure)
    }

    fn attempt(
        &self,
        command: &Command,
        flags: &[String],
        advice: &mut Advice,
        streams: Streams,
    ) -> Result<ExitStatus, Error> {
        let asking = Asking {
            with_default: self.policy.needs(DEFAULT),
            bounded: self.policy.is_bounded(),
        };
        // The channel's name is on clang's command line, and so in ccache's key.
        let recorded = advice.decisions.map_or(&[][..], Decisions::identity);
        let identity = Sha256::new_with_prefix(VERSION)
            .chain_update(self.policy.digest())
            .chain_update(recorded);
        let options = asking.options(&self.host.channel(&format!("{:x}", identity.finalize()))?);
        let flags = [flags, &command.passing(options, advice.decisions.is_some())].concat();
        let misplaced = asking.with_default && self.clang.default_slot == DefaultSlot::BlockCount;
        let status = self.host.run(command.with(&flags), streams, |sites| {
            if misplaced {
                sites.move_misplaced_default();
            }
            advice.answer(sites)
        });
        status.map_err(command.not_started())
    }
}
