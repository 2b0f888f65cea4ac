//! The lines that sum up a trace, tune or train job.

use kiln_proto::kinds::corpus::{Summary, Totals, Trained};

use crate::command::Presentation;

/// `sizes` gives the rows in which a trace and a tuning differ.
pub(crate) fn present(
    summary: Summary,
    sizes: fn(&Totals) -> Vec<(&'static str, String)>,
) -> Presentation {
    let counts = |succeeded: u64, failed: u64| {
        vec![
            ("succeeded", succeeded.to_string()),
            ("failed", failed.to_string()),
        ]
    };
    let totals = match summary {
        Summary::Corpus(totals) => totals,
        Summary::Policy(trained) => return of_training(trained),
        Summary::Batches(child) => return Presentation::of(counts(child.succeeded, child.failed)),
    };
    let Totals {
        modules,
        succeeded,
        records,
        decisions,
        inlined,
        ..
    } = totals;
    let rows = match succeeded {
        0 => counts(0, totals.failed),
        _ => {
            let shared = vec![
                ("clang", totals.clang.clone()),
                ("cache hits", format!("{} of {modules}", totals.cached)),
                (
                    "records",
                    format!("{records}, with {decisions} decisions, {inlined} to inline"),
                ),
            ];
            [shared, sizes(&totals)].concat()
        }
    };
    Presentation {
        // MLGO's own tool ends so.
        last_line: Some(format!("{succeeded} of {modules} modules succeeded.")),
        ..Presentation::of(rows)
    }
}

fn share(saving: f64) -> String {
    let way = if saving < 0.0 { "more" } else { "less" };
    format!("{:.2}% {way}", 100.0 * saving.abs())
}

pub(crate) fn change(before: u64, after: u64) -> String {
    let saving = (before as f64 - after as f64) / before.max(1) as f64;
    format!("{before} to {after} bytes, {}", share(saving))
}

fn of_training(trained: Trained) -> Presentation {
    let held_out = |saving| {
        format!(
            "{} on average: {}",
            share(saving),
            trained.held_out.join(", ")
        )
    };
    Presentation::of([
        ("clang", trained.clang.clone()),
        (
            "examples",
            format!("{}, from {} compiles", trained.examples, trained.compiles),
        ),
        ("policy", format!("that of {}", trained.policy)),
        (
            "training",
            format!("{} on average", share(trained.training_saving)),
        ),
        (
            "held out",
            trained.held_out_saving.map(held_out).unwrap_or_default(),
        ),
    ])
}
