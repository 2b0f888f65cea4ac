//! The lines that sum up a trace or tune job.

use kiln_proto::kinds::corpus::{Summary, Totals};

use crate::command::Presentation;

/// `sizes` gives the rows in which the two kinds differ.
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
