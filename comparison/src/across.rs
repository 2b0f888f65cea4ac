//! Comparing one back end or engine with another.

use std::collections::{BTreeMap, BTreeSet};

use kiln_proto::v1::{MeasuredResults, Measurement};

use crate::{Refusal, Result};

/// Keeps each side's figures of its own engine, if `engines` names them, and takes the engine out
/// of every name.
pub(crate) fn set_engines_apart(
    sides: &mut [MeasuredResults; 2],
    engines: &[String],
) -> Result<()> {
    if !matches!(engines.len(), 0 | 2) {
        return Err(Refusal("engines must name two: A's, and then B's".into()));
    }
    for (side, engine) in sides.iter_mut().zip(engines) {
        keep_engine(side, engine)?;
    }
    for side in sides {
        side.measurements.iter_mut().for_each(remove_engine);
        refuse_mixtures(side)?;
    }
    Ok(())
}

fn engine_name(run: &Measurement) -> &str {
    run.engine.split(' ').next().unwrap_or_default()
}

fn keep_engine(side: &mut MeasuredResults, engine: &str) -> Result<()> {
    let known = BTreeSet::from_iter(side.measurements.iter().map(engine_name));
    if !known.contains(engine) && side.failures.is_empty() {
        let known = Vec::from_iter(known).join(", ");
        return Err(Refusal(format!(
            "{} has no figure of the engine `{engine}`; it has [{known}]",
            side.name
        )));
    }
    side.measurements.retain(|run| engine_name(run) == engine);
    Ok(())
}

pub(crate) fn remove_engine(run: &mut Measurement) {
    if run.engine.is_empty() {
        // A tool's name is all its own, so nothing in it need match.
        run.family = "no engine".into();
        return;
    }
    for name in [&mut run.benchmark, &mut run.family] {
        *name = name.replacen(&format!(" {}", run.engine), "", 1);
    }
}

/// Runs on different engines or machines must not be taken for repeats.
fn refuse_mixtures(side: &MeasuredResults) -> Result<()> {
    let mut seen = BTreeMap::new();
    for run in &side.measurements {
        let place = |run: &Measurement| format!("[{}; {}]", run.engine, run.machine_class);
        let first = seen.entry([&run.benchmark, &run.metric]).or_insert(run);
        if place(first) != place(run) {
            return Err(Refusal(format!(
                "{} has `{}` both on {} and on {}; choose with --engines A,B, or name fewer results",
                side.name,
                run.benchmark,
                place(first),
                place(run)
            )));
        }
    }
    Ok(())
}
