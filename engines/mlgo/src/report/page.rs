//! The report as a page for people. However large the corpus, it stays small.

use std::cmp::Reverse;

use kiln_report::figures::{count, short};
use kiln_report::{Chart, Column, Series, Shape, Tone, card, meter};
use maud::{Markup, html};

use super::{Report, Success};
use crate::Figures;

const BARS: usize = 40;
const ROWS: usize = 200;
const STYLE: &str = "pre { margin: 0; white-space: pre-wrap }";

fn saved(default_size: u64, size: u64) -> String {
    let share = 1.0 - size.max(1) as f64 / default_size.max(1) as f64;
    format!("{:.2}%", 100.0 * share)
}

pub(super) fn render(report: &Report) -> String {
    let (totals, tuned) = (report.totals, report.setting.budget.is_some());
    let mut modules = Vec::from_iter(&report.modules);
    modules.sort_by_key(|module| {
        let Figures {
            default_size, size, ..
        } = module.figures;
        Reverse((default_size.saturating_sub(size), size))
    });
    let title = if tuned {
        "Inlining search"
    } else {
        "Inlining trace"
    };
    let share = |part: u64| part as f64 / totals.modules as f64;
    let outcomes = [
        (Tone::Good, share(totals.succeeded)),
        (Tone::Bad, share(totals.failed)),
    ];
    let verdict = format!(
        "{} of {} modules succeeded",
        count(totals.succeeded),
        count(totals.modules)
    );
    let body = html! {
        h1 { (title) }
        p.note { (verdict) ", with " (report.setting.clang) "." }
        (meter(&verdict, &outcomes))
        dl {
            @if tuned {
                @if let Some(program) = report.setting.program {
                    (card("Program, saved", saved(program.default_size, program.size), format!("{}: {} to {} bytes, as linked", program.name, count(program.default_size), count(program.size))))
                } @else {
                    (card("Program", "not measured", "the link was not given"))
                }
                (card("Objects, saved", saved(totals.default_size, totals.size), format!("{} to {} bytes; {} modules shrank", count(totals.default_size), count(totals.size), count(totals.improved))))
                (card("Overruled", count(totals.overruled), format!("of {} decisions", count(totals.decisions))))
            } @else {
                (card("Size, bytes", count(totals.size), "code, constants and unwind tables"))
                (card("Decisions", count(totals.decisions), format!("{} to inline", count(totals.inlined))))
            }
            (card("Records", count(totals.records), "in the TFRecord"))
            (card("Runs of clang", count(totals.compiles), format!("{} modules were cached", count(totals.cached))))
        }
        @if !report.failures.is_empty() { (failures(report)) }
        @if !modules.is_empty() {
            h2 { @if tuned { "Modules, by bytes saved" } @else { "Modules, by size" } }
            (charts(&modules[..modules.len().min(BARS)], tuned))
            div.wide { (table(&modules, tuned)) }
        }
    };
    kiln_report::page(title, STYLE, body)
}

fn charts(modules: &[&Success], tuned: bool) -> Markup {
    let column = |module: &&Success| Column {
        name: module
            .name
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .chars()
            .take(24)
            .collect(),
        ..Column::default()
    };
    let columns = Vec::from_iter(modules.iter().map(column));
    let series = |name, tone, value: fn(&Figures) -> u64| Series {
        name,
        tone,
        values: modules
            .iter()
            .map(|module| Some(value(&module.figures) as f64))
            .collect(),
    };
    let chart = |title, series| {
        let chart = Chart {
            title,
            shape: Shape::Stacked,
            columns: &columns,
            series,
            words: short,
            least_top: 2.0,
        };
        chart.draw()
    };
    let inlined = series("inlined", Tone::Main, |of| of.inlined);
    let kept = series("left as calls", Tone::Faint, |of| {
        of.decisions.saturating_sub(of.inlined)
    });
    html! { div.charts {
        @if tuned {
            (chart("Bytes saved", vec![series("saved", Tone::Good, |of| of.default_size.saturating_sub(of.size))]))
        } @else {
            (chart("Size in bytes", vec![series("size", Tone::Main, |of| of.size)]))
        }
        (chart("Decisions", vec![inlined, kept]))
    } }
}

fn table(modules: &[&Success], tuned: bool) -> Markup {
    html! {
        table {
            tr {
                th.text { "Module" } th { "Size" }
                @if tuned { th { "Default size" } th { "Saved" } th { "Overruled" } th { "Runs of clang" } }
                th { "Decisions" } th { "Inlined" }
            }
            @for Success { name, figures, .. } in modules.iter().take(ROWS) { tr {
                td.text { (name) } td { (count(figures.size)) }
                @if tuned {
                    td { (count(figures.default_size)) } td { (saved(figures.default_size, figures.size)) }
                    td { (count(figures.overruled)) } td { (figures.compiles) }
                }
                td { (count(figures.decisions)) } td { (count(figures.inlined)) }
            } }
        }
        (rest(modules.len()))
    }
}

fn failures(report: &Report) -> Markup {
    html! {
        h2 { "Failures" }
        table {
            tr { th.text { "Module" } th.text { "Message" } }
            @for failure in report.failures.iter().take(ROWS) {
                tr { td.text { (failure.name) } td.text { pre { (failure.fault.message) } } }
            }
        }
        (rest(report.failures.len()))
    }
}

fn rest(rows: usize) -> Markup {
    html! { @if rows > ROWS { p.note { code { "report.json" } " has the other " (count((rows - ROWS) as u64)) "." } } }
}
