//! The changes that could be made to a run's decisions, and which of them one compile can try.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Run;
use crate::hash::{Symbol, hash_of};

/// Giving the other answer at one site, or at all sites of one callee that have the same answer.
/// The second finds what single changes miss: with all its calls inlined, a function is deleted.
#[derive(Clone)]
pub(crate) struct Move {
    /// It stays the same for as long as the sites do.
    pub id: u64,
    /// Their places in the run.
    pub sites: Vec<usize>,
    /// How likely it is to gain, by the policy's scores.
    pub promise: f64,
}

/// Moves that are yet to be tried, the most promising first.
pub(crate) struct Moves<'a> {
    run: &'a Run,
    waiting: Vec<Move>,
    /// For each caller, the functions that have its code: itself, and those that it is inlined into.
    hosts: HashMap<Symbol, Vec<Symbol>>,
}

impl<'a> Moves<'a> {
    pub(crate) fn of(run: &'a Run, rank: impl Fn(&Move) -> f64) -> Self {
        let (hosts, sites) = (hosts(run), &run.compiled.sites);
        let is_kept = |name| run.cost.functions.contains_key(name);
        let matters: HashSet<_> = (hosts.iter())
            .filter(|(_, hosts)| !run.has_functions || hosts.iter().any(is_kept))
            .map(|(caller, _)| caller)
            .collect();
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (index, call) in run.calls.iter().enumerate() {
            if matters.contains(&call.caller) {
                groups
                    .entry((call.callee, sites.answers[index]))
                    .or_default()
                    .push(index);
            }
        }
        let mut all = Vec::new();
        for members in groups.into_values() {
            let mut earlier = HashMap::<Symbol, u64>::new();
            let singles = members.iter().map(|&index| {
                let nth = earlier.entry(run.calls[index].caller).or_default();
                *nth += 1;
                single(run, index, *nth)
            });
            let singles = Vec::from_iter(singles);
            if members.len() > 1 {
                let promise: f64 = singles.iter().map(|change| change.promise).sum();
                all.push(Move {
                    id: hash_of(singles.iter().map(|change| change.id)),
                    promise: 2.0 * promise / (members.len() as f64).sqrt(),
                    sites: members,
                });
            }
            all.extend(singles);
        }
        let mut ranked = Vec::from_iter(all.into_iter().map(|change| (rank(&change), change)));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self {
            run,
            waiting: ranked.into_iter().map(|(_, change)| change).collect(),
            hosts,
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Move) -> bool) {
        self.waiting.retain(keep);
    }

    /// Takes the best moves that bear on different functions.
    pub(crate) fn take_independent(&mut self) -> Vec<Move> {
        let (run, hosts, mut taken) = (self.run, &self.hosts, HashSet::new());
        let is_free = |change: &mut Move| {
            let calls = change.sites.iter().map(|&index| &run.calls[index]);
            let functions = calls.flat_map(|call| hosts[&call.caller].iter().chain([&call.callee]));
            let free = match run.has_functions {
                true => !functions.clone().any(|name| taken.contains(name)),
                false => taken.is_empty(),
            };
            if free {
                taken.extend(functions.copied());
            }
            free
        };
        self.waiting.extract_if(.., is_free).collect()
    }
}

/// The move for the `nth` call of one function in another.
fn single(run: &Run, index: usize, nth: u64) -> Move {
    let (call, site) = (run.calls[index], run.compiled.sites.site(index));
    let inlined = run.compiled.sites.answers[index];
    let against = f64::from(if inlined {
        run.scores[index]
    } else {
        -run.scores[index]
    });
    let is_last = site.get("callee_users") <= 2;
    let names = [call.caller.0, call.callee.0, nth];
    let state = [site.callee_key(), inlined.into(), is_last.into()];
    Move {
        id: hash_of(names.into_iter().chain(state)),
        sites: vec![index],
        promise: 1.0 / (1.0 + against.exp()),
    }
}

fn hosts(run: &Run) -> HashMap<Symbol, Vec<Symbol>> {
    let mut inlined_into = HashMap::<Symbol, HashSet<Symbol>>::new();
    for call in run.inlined_calls() {
        inlined_into
            .entry(call.callee)
            .or_default()
            .insert(call.caller);
    }
    let closure = |caller: Symbol| {
        let (mut found, mut next) = (HashSet::from([caller]), vec![caller]);
        while let Some(name) = next.pop() {
            let hosts = inlined_into.get(&name).into_iter().flatten();
            next.extend(hosts.filter(|&&host| found.insert(host)));
        }
        (caller, Vec::from_iter(found))
    };
    let callers: HashSet<_> = run.calls.iter().map(|call| call.caller).collect();
    callers.into_iter().map(closure).collect()
}
