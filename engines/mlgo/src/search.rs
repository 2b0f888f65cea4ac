//! The search for smaller code: a hill climb over rules that overrule the heuristic.
//!
//! One changed answer shifts every later one, and clang sends no names, so a decision cannot be
//! known by its place. A rule instead covers all sites that look alike. That also finds what
//! single flips miss: inlining every call of a function, which lets it be deleted.

mod site_key;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::channel::{Site, Sites};
use crate::session::{Compiled, DEFAULT};
use crate::{Error, Session};
use site_key::{Granularity, SiteKey};

/// A trial is given up at this many times the sites of the best so far, as inlining has run away.
const RUNAWAY: usize = 4;

/// How much there is to try in a module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SearchSpace {
    /// Groups of sites that seem to call the same function.
    pub callees: u32,
    /// Different changes that could be made to the decisions.
    pub moves: u32,
}

impl SearchSpace {
    pub(crate) fn of(sites: &Sites) -> Self {
        let callees = sites
            .iter()
            .map(|site| SiteKey::of(site, Granularity::Callee));
        Self {
            callees: callees.collect::<BTreeSet<_>>().len() as u32,
            moves: moves(sites).len() as u32,
        }
    }
}

/// Of the rules that cover a site, the narrowest decides.
#[derive(Default)]
struct Rules(BTreeMap<SiteKey, bool>);

impl Rules {
    fn answer(&self, site: Site) -> bool {
        let mut narrowest_first = Granularity::ALL.into_iter().rev();
        let rule =
            narrowest_first.find_map(|granularity| self.0.get(&SiteKey::of(site, granularity)));
        rule.copied().unwrap_or(site.get(DEFAULT) != 0)
    }
}

/// A rule that would change some answers.
type Move = (SiteKey, bool);

struct Candidate {
    rule: Move,
    /// The nearest broader move that covers more sites.
    within: Option<Move>,
    sites: usize,
    score: f64,
}

/// Every move that changes a set of sites which no broader move does.
fn moves(sites: &Sites) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    // For each site, the narrowest move so far that covers it, with how many sites that covers.
    let mut covered: Vec<Option<(Move, usize)>> = vec![None; sites.answers.len()];
    for granularity in Granularity::ALL {
        let mut groups: BTreeMap<Move, Vec<usize>> = BTreeMap::new();
        for (index, site) in sites.iter().enumerate() {
            let rule = (SiteKey::of(site, granularity), !sites.answers[index]);
            groups.entry(rule).or_default().push(index);
        }
        for (rule, members) in groups {
            let broader = covered[members[0]];
            if broader.is_some_and(|(_, count)| count == members.len()) {
                continue;
            }
            let closeness: f64 = (members.iter())
                .map(|&index| closeness(sites.site(index)))
                .sum();
            candidates.push(Candidate {
                rule,
                within: broader.map(|(rule, _)| rule),
                sites: members.len(),
                score: granularity.weight() * closeness / (members.len() as f64).sqrt(),
            });
            for &index in &members {
                covered[index] = Some((rule, members.len()));
            }
        }
    }
    candidates
}

/// From 0 to 1: the heuristic is most often wrong where its estimate is near to breaking even.
fn closeness(site: Site) -> f64 {
    // In the cost model's units, of which an instruction is 5.
    const CALL: f64 = 25.0;
    const MAX_COST: f64 = 40.0 * CALL;
    CALL / (CALL + (site.get("cost_estimate") as f64).abs().min(MAX_COST))
}

/// The moves of this round, with the bytes that each added for a site.
#[derive(Default)]
struct Tried(BTreeMap<Move, f64>);

impl Tried {
    /// A part of a move that cost much for each site is unlikely to pay.
    fn best<'a>(&self, candidates: &'a [Candidate]) -> Option<&'a Candidate> {
        const CALL_BYTES: f64 = 5.0;
        let score = |candidate: &Candidate| {
            let growth = candidate.within.and_then(|broader| self.0.get(&broader));
            candidate.score / (1.0 + growth.map_or(CALL_BYTES, |bytes| bytes.max(0.0)) / CALL_BYTES)
        };
        let untried = (candidates.iter()).filter(|candidate| !self.0.contains_key(&candidate.rule));
        let scored = untried.map(|candidate| match candidate.within {
            Some(_) => (score(candidate), candidate),
            None => (candidate.score, candidate),
        });
        Some(scored.max_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }
}

/// Returns `best` itself unless a trial is smaller. A trial that clang fails is only a wasted one.
pub(crate) fn shrink(
    session: &mut Session,
    mut best: Compiled,
    trials: u32,
    on_trial: impl Fn(u32),
) -> Result<Compiled, Error> {
    let (mut rules, mut tried) = (Rules::default(), Tried::default());
    let (mut candidates, mut size_before_round) = (moves(&best.sites), best.size);
    for number in 1..=trials {
        if tried.best(&candidates).is_none() && best.size < size_before_round {
            (tried, size_before_round) = (Tried::default(), best.size);
        }
        let Some(&Candidate { rule, sites, .. }) = tried.best(&candidates) else {
            break;
        };
        on_trial(number);
        let (key, answer) = rule;
        let earlier = rules.0.insert(key, answer);
        let trial = try_out(session, &rules, RUNAWAY * best.sites.answers.len() + 100)?;
        let growth =
            (trial.as_ref()).map_or(f64::INFINITY, |trial| trial.size as f64 - best.size as f64);
        tried.0.insert(rule, growth / sites as f64);
        match (trial, earlier) {
            (Some(trial), _) if trial.size < best.size => {
                // Undoing it is known to be worse.
                tried.0.insert((key, !answer), -growth / sites as f64);
                (candidates, best) = (moves(&trial.sites), trial);
            }
            (_, Some(answer)) => drop(rules.0.insert(key, answer)),
            (_, None) => drop(rules.0.remove(&key)),
        }
    }
    Ok(best)
}

fn try_out(
    session: &mut Session,
    rules: &Rules,
    most_sites: usize,
) -> Result<Option<Compiled>, Error> {
    let mut left = 0..most_sites;
    match session.compile(|site| left.next().map(|_| rules.answer(site))) {
        Err(Error::Module(_)) => Ok(None),
        other => other,
    }
}
