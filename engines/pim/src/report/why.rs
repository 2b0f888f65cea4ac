//! Says in plain words what the winner does differently from the first candidate.

use kiln_report::figures::plural;
use rustc_hash::FxHashMap;

use super::layers::mappings;
use crate::request::Objective;
use crate::schedule::{Route, Schedule};
use crate::search::{Candidate, Search};

pub(super) fn in_words(search: &Search, winner: usize) -> String {
    let (all, first, won) = (
        &search.candidates,
        &search.candidates[0],
        &search.candidates[winner],
    );
    let tried = plural(all.len(), "pipeline");
    if winner == 0 {
        return match all.len() {
            1 => "Only one pipeline was found.".into(),
            _ => format!("Of the {tried} that were tried, none was clearly better than the first."),
        };
    }
    let figure = |it: &Candidate| Some(search.goal.figures(it.cost.as_ref().ok()?)[0]);
    let noun = match search.goal.objective {
        Objective::Throughput => "interval",
        Objective::Latency => "latency",
        Objective::Energy => "energy",
    };
    let gain = figure(won)
        .zip(figure(first))
        .map(|(own, first)| 100.0 * (1.0 - own / first));
    let outcome = match gain.filter(|&percent| percent >= 0.05) {
        Some(percent) => format!(
            "The winner's predicted {noun} is {percent:.1}% below that of the first of the {tried} that were tried."
        ),
        None => format!(
            "The first of the {tried} that were tried broke a limit, or did worse in the simulator."
        ),
    };
    format!(
        "{outcome} Compared with that one, it {}.",
        listed(differences(won, first))
    )
}

fn differences(won: &Candidate, first: &Candidate) -> Vec<String> {
    let (own, other) = (&won.schedule, &first.schedule);
    let changed = |of: fn(&Schedule) -> usize| (of(own) != of(other)).then(|| (of(own), of(other)));
    let before =
        FxHashMap::from_iter(mappings(&other.tiling).map(|(node, (words, _))| (node, words)));
    let remapped = mappings(&own.tiling)
        .filter(|(node, (words, _))| before.get(node) != Some(words))
        .count();
    let direct = |it: &Schedule| {
        let routes = it
            .stages
            .iter()
            .flat_map(|it| [it.routes.inbound, it.routes.internal]);
        routes.filter(|&route| route == Route::Direct).count() as f64 / it.stages.len() as f64
    };
    let found = [
        changed(|it| it.stages.len())
            .map(|(own, other)| format!("has {} in place of {other}", plural(own, "stage"))),
        changed(|it| it.stages.iter().map(|it| it.cores).sum())
            .map(|(own, other)| format!("uses {} in place of {other}", plural(own, "core"))),
        (won.recipe.is_some() && first.recipe.is_none())
            .then(|| "starts each layer before the one before it has finished".into()),
        (remapped > 0).then(|| {
            format!(
                "lays {} on the crossbars in another way",
                plural(remapped, "layer")
            )
        }),
        (direct(own) > direct(other) + 0.1)
            .then(|| "sends more data straight from core to core".into()),
        (direct(own) < direct(other) - 0.1).then(|| "sends more data through global memory".into()),
        (own.memory < other.memory).then(|| "keeps less in local memory at a time".into()),
    ];
    let mut found = Vec::from_iter(found.into_iter().flatten());
    if won.parent.is_some() || found.is_empty() {
        found.push("divides the work among the cores differently".into());
    }
    found
}

fn listed(mut parts: Vec<String>) -> String {
    let last = parts.pop().unwrap_or_default();
    match parts.is_empty() {
        true => last,
        false => format!("{} and {last}", parts.join(", ")),
    }
}
