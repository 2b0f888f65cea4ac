//! Which of the sides' measurements are judged, and by what threshold.

use kiln_proto::v1::{MeasuredResults, Measurement, RegressionRules};

use crate::{Refusal, Result};

/// Takes the measurements that are to be judged out of each side. B may have too few, if it has
/// failures that say why.
pub(crate) fn apply(
    rules: &RegressionRules,
    [a, b]: &mut [MeasuredResults; 2],
) -> Result<[Vec<Measurement>; 2]> {
    for side in [Some(&*a), b.failures.is_empty().then_some(&*b)]
        .into_iter()
        .flatten()
    {
        if side.measurements.is_empty() {
            let problem =
                "has no measurements; name a benchmark or a matrix of them that has succeeded";
            return Err(Refusal(format!("{} {problem}", side.name)));
        }
        require(&rules.metrics, &side.name, side.measurements.iter())?;
    }
    let both = a.measurements.iter().chain(&b.measurements);
    require(rules.thresholds.keys(), "threshold", both.clone())?;
    require(&rules.exact, "exact", both)?;

    // A baseline may be older than a metric's claim to be exact.
    let exact = b.measurements.iter().filter(|one| one.exact);
    let exact = Vec::from_iter(exact.map(|one| one.metric.clone()));
    for one in &mut a.measurements {
        one.exact |= exact.contains(&one.metric);
    }
    Ok([a, b].map(|side| {
        let mut all = std::mem::take(&mut side.measurements);
        all.retain(|one| rules.metrics.is_empty() || rules.metrics.contains(&one.metric));
        for one in &mut all {
            one.exact |= rules.exact.contains(&one.metric);
            one.threshold = rules.thresholds.get(&one.metric).copied().or(one.threshold);
        }
        all
    }))
}

fn require<'a>(
    metrics: impl IntoIterator<Item = &'a String>,
    place: &str,
    among: impl Iterator<Item = &'a Measurement> + Clone,
) -> Result<()> {
    let known = among.map(|one| one.metric.as_str());
    let Some(name) = (metrics.into_iter()).find(|name| known.clone().all(|it| it != *name)) else {
        return Ok(());
    };
    let problem = kiln_config_reader::unknown_key(name, name, known).replace(" key", " metric");
    Err(Refusal(format!("{place}: {problem}")))
}
