//! The answers for one command: recorded ones for as long as a module's questions are those that
//! were recorded, and else the policy's.

use std::collections::HashSet;
use std::io;

use super::command::Command;
use crate::policy::Advisor;
use crate::sites::Sites;
use crate::{Decisions, Policy, Recording};

pub(super) struct Advice<'a> {
    policy: &'a Policy,
    pub decisions: Option<&'a Decisions>,
    command: &'a Command<'a>,
    module: Option<Module<'a>>,
    /// The modules, by their first sites, that began as a recording does and then went another way.
    misled: HashSet<u64>,
    pub was_asked: bool,
    pub used_recordings: bool,
}

/// The module that clang is asking about.
struct Module<'a> {
    first_site: u64,
    advisor: Advisor<'a>,
    /// Those that agree with all questions and answers so far, the likeliest first.
    recordings: Vec<Recording>,
    answered: usize,
    used_recordings: bool,
}

impl<'a> Advice<'a> {
    pub(super) fn new(
        policy: &'a Policy,
        decisions: Option<&'a Decisions>,
        command: &'a Command,
    ) -> Self {
        Self {
            policy,
            decisions,
            command,
            module: None,
            misled: HashSet::new(),
            was_asked: false,
            used_recordings: false,
        }
    }

    pub(super) fn without(self, misled: HashSet<u64>) -> Self {
        Self { misled, ..self }
    }

    pub(super) fn answer(&mut self, sites: &Sites) -> io::Result<bool> {
        let (index, site) = (sites.answers.len(), sites.asked());
        if index == 0 {
            self.end_module();
        }
        let module = match self.module.take() {
            Some(module) => module,
            None => self.start_module(sites)?,
        };
        let module = self.module.insert(module);
        let recorded = module
            .recordings
            .iter()
            .find_map(|it| it.answer(index, site));
        let advised = module.advisor.score(sites) > 0.0;
        let answer = recorded.unwrap_or(advised);
        module
            .recordings
            .retain(|it| it.answer(index, site) == Some(answer));
        module.answered = index + 1;
        module.used_recordings |= answer != advised;
        self.used_recordings |= module.used_recordings;
        self.was_asked = true;
        Ok(answer)
    }

    fn start_module(&self, sites: &Sites) -> io::Result<Module<'a>> {
        let first_site = sites.asked().digest();
        let mut recordings = match self.decisions {
            Some(all) if !self.misled.contains(&first_site) => all.starting_with(sites.asked())?,
            _ => Vec::new(),
        };
        // Of recordings that start alike, the likeliest has the name of the output.
        recordings.sort_by_key(|recording| {
            let pairs = recording
                .name
                .bytes()
                .rev()
                .zip(self.command.output_name().bytes().rev());
            std::cmp::Reverse(pairs.take_while(|(a, b)| a == b).count())
        });
        Ok(Module {
            first_site,
            advisor: self.policy.advisor(self.command.traits()),
            recordings,
            answered: 0,
            used_recordings: false,
        })
    }

    fn end_module(&mut self) {
        if let Some(module) = self.module.take().filter(|module| module.used_recordings)
            && !module
                .recordings
                .iter()
                .any(|it| it.len() == module.answered)
        {
            self.misled.insert(module.first_site);
        }
    }

    /// Once the command has ended.
    pub(super) fn misled(&mut self) -> HashSet<u64> {
        self.end_module();
        std::mem::take(&mut self.misled)
    }
}
