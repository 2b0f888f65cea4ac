//! A comparison as rows of text, and as Markdown.

use std::collections::{BTreeMap, BTreeSet};

use kiln_proto::v1::{ComparedFigure, Comparison, FigureValue};
use kiln_report::{figures, markdown};

use crate::verdict::{Outcome, Verdict};

pub const TITLES: [&str; 7] = [
    "BENCHMARK",
    "METRIC",
    "A",
    "B",
    "CHANGE",
    "95% INTERVAL",
    "VERDICT",
];
/// GitHub refuses a comment of over 65,536 characters.
const MARKDOWN_BYTES: usize = 60_000;

pub type Row = [String; TITLES.len()];

pub fn rows(comparison: &Comparison) -> Vec<Row> {
    let figures = (comparison.changes.iter())
        .chain(&comparison.missing)
        .chain(&comparison.new);
    let mut namesakes = BTreeMap::<_, BTreeSet<_>>::new();
    for figure in figures.clone() {
        (namesakes.entry(&figure.benchmark).or_default()).insert(fingerprint(figure));
    }
    let figures = figures.map(|figure| {
        let mut row = row(figure, comparison);
        if namesakes[&figure.benchmark].len() > 1 {
            row[0] += &format!(" #{:.8}", fingerprint(figure));
        }
        row
    });
    let failed = comparison.failed.iter().map(|job| {
        let mut row = Row::default();
        (row[0], row[6]) = (job.name.clone(), job.state.clone());
        row
    });
    figures.chain(failed).collect()
}

fn fingerprint(figure: &ComparedFigure) -> &str {
    match figure.content.is_empty() {
        true => &figure.workload,
        false => &figure.content,
    }
}

pub(crate) fn threshold(figure: &ComparedFigure) -> String {
    format!("{}%", (figure.threshold * 1e8).round() / 1e6)
}

fn row(figure: &ComparedFigure, comparison: &Comparison) -> Row {
    let value = |side: &Option<FigureValue>| {
        let words =
            |side: &FigureValue| format!("{} {}", figures::rounded(side.value), figure.unit);
        side.as_ref().map(words).unwrap_or_default()
    };
    let (mut name, mut change) = (figure.benchmark.clone(), String::new());
    let mut verdict = figure.verdict.clone();
    if let Some((a, b)) = figure.a.as_ref().zip(figure.b.as_ref()) {
        if a.engine != b.engine && !a.engine.is_empty() && !b.engine.is_empty() {
            name += &format!(": {} against {}", b.engine, a.engine);
        }
        change = figures::change(figure.change.unwrap_or(f64::INFINITY.copysign(b.value)));
        if figure.threshold != comparison.threshold {
            verdict += &format!(" (threshold {})", threshold(figure));
        }
    }
    let interval = Vec::from_iter(figure.interval.iter().copied().map(figures::change));
    [
        name,
        figure.metric.clone(),
        value(&figure.a),
        value(&figure.b),
        change,
        interval.join(" to "),
        verdict,
    ]
}

/// What needs a look comes first, and the rest is folded away if there is much of it.
pub fn markdown(comparison: &Comparison) -> String {
    let mut text = format!(
        "### Benchmarks: {}\n\n",
        markdown::inert(&comparison.outcome)
    );
    if Outcome::of(comparison) != Outcome::Passed {
        text += &format!(
            "{}.\n\n",
            markdown::inert(&comparison.problem.replace('`', ""))
        );
    }
    let is_quiet = |figure: &ComparedFigure| {
        let quiet = [
            Verdict::Unchanged,
            Verdict::WithinNoise,
            Verdict::TooFewSamples,
        ];
        quiet.iter().any(|verdict| verdict.is_that_of(figure))
    };
    let rank = |figure: Option<&ComparedFigure>| match figure {
        Some(figure) if Verdict::Regressed.is_that_of(figure) => 0,
        Some(figure) if is_quiet(figure) => 2,
        _ => 1,
    };
    let ranks = (0..).map(|index| rank(comparison.changes.get(index)));
    let mut rows = Vec::from_iter(ranks.zip(rows(comparison)));
    rows.sort_by_key(|(rank, _)| *rank);
    let table = |rows: &[(i32, Row)]| {
        let titles = [
            "Benchmark",
            "Metric",
            "A",
            "B",
            "Change",
            "95% interval",
            "Verdict",
        ];
        let cells = (rows.iter()).map(|(_, row)| row.iter().map(String::as_str).collect());
        markdown::table(&titles, cells)
    };
    let mut bytes = 0;
    let shown = rows.iter().take_while(|(_, row)| {
        bytes += row
            .iter()
            .map(|it| markdown::inert(it).len() + 3)
            .sum::<usize>()
            + 2;
        bytes < MARKDOWN_BYTES
    });
    let (shown, left_out) = rows.split_at(shown.count());
    let (notable, quiet) = shown.split_at(shown.partition_point(|(rank, _)| *rank < 2));
    if quiet.len() <= 10 {
        text += &table(shown);
    } else {
        if !notable.is_empty() {
            text += &(table(notable) + "\n");
        }
        let title = format!("{} figures with no clear change", quiet.len());
        text += &format!(
            "<details><summary>{title}</summary>\n\n{}\n</details>\n",
            table(quiet)
        );
    }
    if !left_out.is_empty() {
        text += &format!("\n{} more rows do not fit here.\n", left_out.len());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_comparison_fits_a_comment_with_its_regression_first() {
        let figure = |number: u32| ComparedFigure {
            benchmark: format!("model {number} with a long name"),
            verdict: if number == 2999 {
                "regressed"
            } else {
                "unchanged"
            }
            .into(),
            ..ComparedFigure::default()
        };
        let text = markdown(&Comparison {
            changes: (0..3000).map(figure).collect(),
            ..Comparison::default()
        });
        assert!(text.len() < 65_536 && text.contains("more rows do not fit"));
        assert!(text.find("model 2999").unwrap() < text.find("<details>").unwrap());
    }
}
