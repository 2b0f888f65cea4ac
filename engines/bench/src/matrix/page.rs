//! The table as a page: a grid with the last axis across, and then what went wrong.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use kiln_report::card;
use maud::{Markup, html};

use super::{Row, Table, Verdict};

const STYLE: &str = "
.grid { border-collapse: separate; border-spacing: 4px; }
.grid th, .grid td { border: 0; text-align: left; vertical-align: top; white-space: normal; }
.grid td[class] { background: color-mix(in srgb, var(--paint) 14%, var(--card)); border-left: 4px solid var(--paint); border-radius: 4px; }
.grid small { display: block; }
.alert { overflow-wrap: anywhere; }";

pub(crate) fn render(table: &Table) -> String {
    let failed: Vec<_> = table
        .rows
        .iter()
        .filter(|row| !row.verdict.is_as_expected())
        .collect();
    let moved = table.rows.iter().filter(|row| !row.outgrew.is_empty());
    let body = html! {
        h1 { (table.title) }
        dl {
            (card("Passed", table.count(Verdict::Passed), format!("of {} rows", table.rows.len())))
            (card("Went wrong", failed.len(), format!("{} timed out", table.count(Verdict::TimedOut))))
            @if let count @ 1.. = table.count(Verdict::ExpectedFailure) { (card("Expected failures", count, "")) }
            (card("Moved", moved.count(), "to a runner with more memory"))
        }
        div.wide { (grid(table)) }
        @if !failed.is_empty() { h2 { "What went wrong" } }
        @for row in failed {
            p.alert { b { (table.name(row)) } " " (row.verdict.words()) "\n" (row.detail) "\n" small { "kiln jobs logs " (row.job) } }
        }
    };
    kiln_report::page(&table.title, STYLE, body)
}

fn distinct<T: Clone + Eq + Hash>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    values.filter(|value| seen.insert(value.clone())).collect()
}

fn grid(table: &Table) -> Markup {
    let down = &table.axes[..table
        .axes
        .len()
        .saturating_sub(1)
        .max(1)
        .min(table.axes.len())];
    let place = |row| {
        let mut line = table.values(row);
        let column = line.split_off(down.len()).concat();
        (line, column)
    };
    let places: Vec<_> = table.rows.iter().map(place).collect();
    let cells: HashMap<_, _> = places
        .iter()
        .map(|(line, column)| (line, column))
        .zip(&table.rows)
        .collect();
    let columns = distinct(places.iter().map(|(_, column)| column));
    html! {
        table.grid {
            tr { @for title in down.iter().chain(columns.iter().copied()) { th scope="col" { (title) } } }
            @for line in distinct(places.iter().map(|(line, _)| line)) {
                tr {
                    @for value in line { th scope="row" { (value) } }
                    @for &column in &columns {
                        @match cells.get(&(line, column)) {
                            Some(row) => (cell(row)),
                            None => td {},
                        }
                    }
                }
            }
        }
    }
}

fn cell(row: &Row) -> Markup {
    let tone = match row.verdict {
        Verdict::Passed if row.outgrew.is_empty() => "good",
        Verdict::Passed => "caution",
        Verdict::Cancelled | Verdict::ExpectedFailure => "faint",
        _ => "bad",
    };
    html! {
        td class=(tone) title={ "job " (row.job) } {
            b { (row.verdict.words()) }
            @if row.verdict == Verdict::Passed { " " (row.detail) }
            small { "on " (row.route()) }
        }
    }
}
