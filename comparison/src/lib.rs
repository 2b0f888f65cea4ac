//! Judges one set of benchmark results, B, against a baseline, A. The command, the coordinator and
//! the `pair` job all judge through this.

mod across;
mod pairing;
mod rules;
pub mod table;
mod turns;
mod verdict;

use kiln_proto::Invalid;
use kiln_proto::v1::{CompareBenchmarksRequest, Comparison, MeasuredResults, Measurement};

pub use turns::Turns;
pub use verdict::Outcome;
use verdict::Verdict;

/// Why two sides cannot be compared.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl From<Invalid> for Refusal {
    fn from(error: Invalid) -> Self {
        Self(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Refusal>;

/// `sides` are the results that the request's `a` and `b` stand for.
pub fn compare(
    mut sides: [MeasuredResults; 2],
    request: &CompareBenchmarksRequest,
) -> Result<Comparison> {
    let rules = request.rules.clone().unwrap_or_default();
    rules.validate()?;
    for one in sides.iter().flat_map(|side| &side.measurements) {
        one.validate()?;
    }
    let is_across = request.across || !request.engines.is_empty();
    if is_across {
        across::set_engines_apart(&mut sides, &request.engines)?;
    }
    let [baseline, candidate] = rules::apply(&rules, &mut sides)?;
    let [_, MeasuredResults { failures, .. }] = sides;
    // Back ends measure different things, so only what both measure can be missing.
    let is_comparable = |old: &Measurement| candidate.iter().any(|new| new.metric == old.metric);
    let baseline = (baseline.into_iter()).filter(|old| !is_across || is_comparable(old));
    let found = pairing::pair([baseline.collect(), candidate], is_across)?;
    if found.pairs.is_empty() && failures.is_empty() {
        return Err(nothing_shared(&found, is_across));
    }
    let quantile = if request.quartile { 0.25 } else { 0.5 };
    let judge = |[old, new]: &[Measurement; 2]| {
        let change = new.change_of_quantile(old, quantile);
        let threshold = new.threshold_or(rules.general_threshold());
        let verdict = Verdict::of(&change, threshold);
        verdict::changed([old, new], quantile, &change, threshold, verdict)
    };
    let comparison = Comparison {
        changes: found.pairs.iter().map(judge).collect(),
        missing: found.missing.iter().map(verdict::missing).collect(),
        new: found.new.iter().map(verdict::new).collect(),
        failed: failures,
        ..Comparison::default()
    };
    let too_few = |figure| Verdict::TooFewSamples.is_that_of(figure);
    let doubt = (comparison.changes.iter().all(too_few))
        .then(|| "nothing can be judged; give each side 3 or more --repeats".to_owned());
    Ok(verdict::conclude(comparison, &rules, doubt))
}

fn nothing_shared(found: &pairing::Pairing, is_across: bool) -> Refusal {
    let [old, new] = [&found.missing, &found.new].map(|runs| {
        let series =
            |run: &Measurement| format!("{}; {}; {}", run.benchmark, run.machine_class, run.metric);
        runs.first().map(series).unwrap_or_default()
    });
    let (shared, advice) = match is_across {
        true => ("benchmark and metric", ""),
        false => (
            "benchmark, machine class and metric",
            ". To compare back ends, engines or machines, give --across",
        ),
    };
    Refusal(format!(
        "the two sides share no {shared}: A has [{old}], and B has [{new}]{advice}"
    ))
}
