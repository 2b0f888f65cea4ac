//! Compiling a module with some decisions of an earlier run changed.
//!
//! A changed answer adds and removes later questions, and a question has no name until it has been
//! answered. So each is matched, by its features, to the nearest site of the earlier run.

use std::collections::{HashMap, HashSet};

use super::{LEAST_GAIN, Move};
use crate::hash::hash_of;
use crate::layout::Layout;
use crate::policy::Traits;
use crate::remarks::Call;
use crate::session::Compiled;
use crate::sites::{Site, Sites};
use crate::usage::{Cost, Usage};
use crate::{Cause, Error, Policy, Session};

/// A trial is given up at this many times the sites of the earlier run, as inlining has run away.
const RUNAWAY: usize = 4;

/// Compiles one module of a program, with a policy deciding whatever is not overruled.
pub(crate) struct Runner<'a, 'b> {
    session: &'a mut Session<'b>,
    policy: &'a Policy,
    usage: &'a Usage,
}

/// One compile, with all that a search needs to know of it.
pub(crate) struct Run {
    pub compiled: Compiled,
    pub calls: Vec<Call>,
    /// The policy's, for each site.
    pub scores: Vec<f32>,
    pub cost: Cost,
    /// Without them, only the whole object's size can judge a move.
    pub has_functions: bool,
}

pub(crate) struct Trial {
    pub run: Run,
    /// The earlier run's sites that this one met again.
    pub met: HashSet<usize>,
}

impl Run {
    pub(crate) fn is_smaller_than(&self, other: &Self) -> bool {
        self.cost.total < other.cost.total - LEAST_GAIN
    }

    pub(crate) fn decisions(&self) -> impl Iterator<Item = (Call, bool)> {
        (self.calls.iter().copied()).zip(self.compiled.sites.answers.iter().copied())
    }

    pub(crate) fn inlined_calls(&self) -> impl Iterator<Item = Call> {
        (self.decisions()).filter_map(|(call, inlined)| inlined.then_some(call))
    }
}

impl<'a, 'b> Runner<'a, 'b> {
    pub(crate) fn new(session: &'a mut Session<'b>, policy: &'a Policy, usage: &'a Usage) -> Self {
        session.name_sites();
        Self {
            session,
            policy,
            usage,
        }
    }

    pub(crate) fn runs(&self) -> u32 {
        self.session.runs
    }

    pub(crate) fn traits(&self) -> Traits {
        self.session.traits
    }

    /// Gives these answers, and then the policy's.
    pub(crate) fn replay(&mut self, answers: &[bool]) -> Result<Run, Error> {
        let run =
            self.run(|sites, advice| Some(*answers.get(sites.answers.len()).unwrap_or(&advice)))?;
        run.ok_or_else(|| Cause::Error.error("clang was stopped early"))
    }

    /// A trial that clang fails is only a wasted one.
    pub(crate) fn try_moves(&mut self, from: &Run, moves: &[Move]) -> Result<Option<Trial>, Error> {
        let earlier = &from.compiled.sites;
        let flipped: HashSet<_> = moves.iter().flat_map(|change| &change.sites).collect();
        // Inlining a function brings its calls up again, as new sites.
        let broad = moves.iter().filter(|change| change.sites.len() > 1);
        let rule = |&index: &usize| (earlier.site(index).callee_key(), !earlier.answers[index]);
        let rules: HashMap<_, _> = broad.flat_map(|change| &change.sites).map(rule).collect();
        let (mut alignment, mut matches) = (Alignment::to(earlier), Vec::new());
        let run = self.run(|sites, advice| {
            let found = alignment.find(sites.asked());
            matches.push(found);
            let answer = match found {
                Some(index) if flipped.contains(&index) => !earlier.answers[index],
                Some(index) if earlier.answers[index] != (from.scores[index] > 0.0) => {
                    earlier.answers[index]
                }
                Some(_) => advice,
                None => *rules.get(&sites.asked().callee_key()).unwrap_or(&advice),
            };
            (matches.len() <= RUNAWAY * earlier.answers.len() + 100).then_some(answer)
        });
        let run = match run {
            Ok(Some(run)) => run,
            Ok(None) | Err(Error::Module(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let pairs = matches.into_iter().zip(&run.calls);
        let met = pairs.filter_map(|(found, call)| found.filter(|&at| from.calls[at] == *call));
        let met = met.collect();
        Ok(Some(Trial { run, met }))
    }

    /// `decide` is given the policy's advice.
    fn run(
        &mut self,
        mut decide: impl FnMut(&Sites, bool) -> Option<bool>,
    ) -> Result<Option<Run>, Error> {
        let (mut advisor, mut scores) = (self.policy.advisor(self.traits()), Vec::new());
        let compiled = self.session.compile(|sites| {
            let score = advisor.score(sites);
            scores.push(score);
            decide(sites, score > 0.0)
        })?;
        let Some(compiled) = compiled else {
            return Ok(None);
        };
        let layout = Layout::of(&compiled.object, compiled.size);
        Ok(Some(Run {
            calls: self.session.calls(&compiled.sites)?,
            scores,
            cost: self.usage.cost(&layout),
            has_functions: (layout.sections.iter()).any(|section| !section.functions.is_empty()),
            compiled,
        }))
    }
}

struct Alignment {
    /// The earlier sites with each key, in order, less those that have been matched.
    places: HashMap<u64, Vec<usize>>,
    /// The place after the last match.
    next: usize,
}

/// The inliner works from callees up, so these are not changed by its earlier decisions.
fn key(site: Site) -> u64 {
    let caller = ["callsite_height", "caller_users"].map(|feature| site.get(feature) as u64);
    hash_of(caller.into_iter().chain([site.callee_key()]))
}

impl Alignment {
    fn to(sites: &Sites) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (index, site) in sites.iter().enumerate() {
            places.entry(key(site)).or_default().push(index);
        }
        Self { places, next: 0 }
    }

    fn find(&mut self, site: Site) -> Option<usize> {
        /// A site that is further away is another that looks alike.
        const WINDOW: usize = 100;
        let places = self.places.get_mut(&key(site))?;
        let after = places.partition_point(|&place| place < self.next);
        let near = after.saturating_sub(1)..places.len().min(after + 1);
        let nearest = near
            .rev()
            .min_by_key(|&at| places[at].abs_diff(self.next))?;
        if places[nearest].abs_diff(self.next) > WINDOW && places.len() > 1 {
            return None;
        }
        self.next = places.remove(nearest) + 1;
        Some(self.next - 1)
    }
}
