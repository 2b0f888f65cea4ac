//! Telling what each move of a trial gained, from the sizes of the functions that it changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use petgraph::unionfind::UnionFind;

use super::trial::Trial;
use super::{Move, Run};
use crate::hash::Symbol;
use crate::remarks::Call;

/// On one move or, if their effects turned out to meet, on several.
pub(crate) struct Verdict {
    pub moves: Vec<Move>,
    pub functions: Vec<Symbol>,
    /// In bytes. It is negative for a gain.
    pub growth: f64,
    /// The part of that which is in unwind tables.
    pub table_growth: f64,
}

/// A move whose sites the trial did not meet gets no verdict.
pub(crate) fn judge(before: &Run, trial: &Trial, moves: Vec<Move>) -> Vec<Verdict> {
    let (after, alone) = (&trial.run, moves.len() == 1);
    let calls = |change: &Move| Vec::from_iter(change.sites.iter().map(|&at| before.calls[at]));
    let mut links = links(before, after);
    links.extend(moves.iter().flat_map(calls));

    let names: BTreeSet<_> = links
        .iter()
        .flat_map(|call| [call.caller, call.callee])
        .collect();
    let numbers: HashMap<_, _> = names.iter().copied().zip(0_usize..).collect();
    let mut groups = UnionFind::new(names.len());
    for call in &links {
        groups.union(numbers[&call.caller], numbers[&call.callee]);
    }
    let mut verdicts = BTreeMap::new();
    for change in moves {
        let group = groups.find(numbers[&before.calls[change.sites[0]].callee]);
        let verdict = verdicts.entry(group).or_insert_with(|| Verdict {
            moves: Vec::new(),
            functions: Vec::new(),
            growth: 0.0,
            table_growth: 0.0,
        });
        if change.sites.iter().any(|site| trial.met.contains(site)) {
            verdict.moves.push(change);
        }
    }
    let bytes = |of: &HashMap<_, f64>, name| of.get(name).copied().unwrap_or(0.0);
    for name in &names {
        if let Some(verdict) = verdicts.get_mut(&groups.find(numbers[name])) {
            verdict.functions.push(*name);
            verdict.growth +=
                bytes(&after.cost.functions, name) - bytes(&before.cost.functions, name);
            verdict.table_growth +=
                bytes(&after.cost.tables, name) - bytes(&before.cost.tables, name);
        }
    }
    verdicts.retain(|_, verdict| !verdict.moves.is_empty());
    for verdict in verdicts.values_mut().filter(|_| alone) {
        verdict.growth = after.cost.total - before.cost.total;
    }
    verdicts.into_values().collect()
}

/// The calls through which a change in one function has changed another.
fn links(before: &Run, after: &Run) -> Vec<Call> {
    let mut counts = HashMap::<_, i64>::new();
    for (run, step) in [(before, -1), (after, 1)] {
        (run.decisions()).for_each(|decision| *counts.entry(decision).or_default() += step);
    }
    counts.retain(|_, count| *count != 0);
    let mut changed: HashSet<_> = counts.keys().map(|(call, _)| call.caller).collect();

    let mut inlined = HashMap::<_, HashSet<_>>::new();
    for call in before.inlined_calls().chain(after.inlined_calls()) {
        inlined.entry(call.callee).or_default().insert(call);
    }
    let (mut links, mut next) = (Vec::new(), Vec::from_iter(changed.iter().copied()));
    while let Some(name) = next.pop() {
        for &call in inlined.get(&name).into_iter().flatten() {
            links.push(call);
            if changed.insert(call.caller) {
                next.push(call.caller);
            }
        }
    }
    // A function that is no longer called is dropped, and one that now is called is kept.
    let is_kept = |run: &Run, name| run.cost.functions.contains_key(&name);
    let comes_or_goes = |call: &Call| is_kept(before, call.callee) != is_kept(after, call.callee);
    links.extend(
        counts
            .into_keys()
            .map(|(call, _)| call)
            .filter(comes_or_goes),
    );
    links
}
