//! The page's tables: of chips, of compiled points, and of those without a program.

use kiln_report::figures::area;
use kiln_report::with_code;
use maud::{Markup, html};

use super::{Results, link, title};
use crate::chips::{Chip, FIGURES};
use crate::goals::FrontObjective::{self, *};
use crate::space::Design;
use crate::table::{Entry, Table};

const COLUMNS: [FrontObjective; 6] = [Accuracy, Throughput, Latency, Energy, Power, Area];

fn axis_titles(table: &Table, chip_only: bool) -> Markup {
    html! { @for (name, _) in table.varied(Design(0), chip_only) { th { (name) } } }
}

fn axis_cells(table: &Table, design: Design, chip_only: bool) -> Markup {
    html! { @for (_, value) in table.varied(design, chip_only) { td { (value) } } }
}

pub(super) fn chips(table: &Table, chips: &[&Chip]) -> Markup {
    let models = Vec::from_iter(
        table
            .by_model()
            .map(|(model, entries)| Results { model, entries }),
    );
    let figures = |results: &Results| {
        Vec::from_iter(
            FIGURES
                .into_iter()
                .map(|it| it.0)
                .filter(|&it| it != Energy && results.has(it)),
        )
    };
    html! { div.wide { table {
        tr {
            th colspan=(2 + table.varied(Design(0), true).len()) {}
            @for results in &models { th.text.model colspan=(1 + figures(results).len()) { (results.model.name) } }
        }
        tr {
            th { "Chip" } (axis_titles(table, true)) th { "Area" }
            @for results in &models { th.model { "Point" } @for it in figures(results) { th { (title(it, results.measure())) } } }
        }
        @for chip in chips { tr {
            td { (chip.number) } (axis_cells(table, chip.design, true)) td { (area(chip.area_mm2.unwrap_or_default())) }
            @for (results, entry) in models.iter().zip(chip.entries.iter().flatten().map(|&it| &table.entries[it])) {
                td.model { (link(entry, entry.number)) }
                @for it in figures(results) { td { (results.text(it, entry)) } }
            }
        } }
    } } }
}

pub(super) fn points(table: &Table, results: Results, points: &[&Entry]) -> Markup {
    let columns = Vec::from_iter(COLUMNS.into_iter().filter(|&it| results.has(it)));
    let has_misses = points.iter().any(|it| !it.misses.is_empty());
    html! { div.wide { table {
        tr {
            th { "Point" } (axis_titles(table, false))
            @for &it in &columns { th { (title(it, results.measure())) } }
            th { "Crossbars used" } @if has_misses { th.text { "Misses" } } th.text { "Job" }
        }
        @for entry in points { tr {
            td { (link(entry, entry.number)) } (axis_cells(table, entry.point.design, false))
            @for &it in &columns { td { (results.text(it, entry)) } }
            td { @if let Some(it) = entry.run.figures() { (it.resources.crossbars) " of " (it.chip_crossbars) } }
            @if has_misses { td.text { (Vec::from_iter(entry.misses.iter().map(|it| it.noun())).join(", ")) } }
            td.job { (entry.run.job) }
        } }
    } } }
}

pub(super) fn reasons(table: &Table, entries: &[&Entry]) -> Markup {
    html! { div.wide { table {
        tr { th { "Point" } (axis_titles(table, false)) th.text { "Status" } th.text { "Reason" } th.text { "Job" } }
        @for entry in entries {
            @let (status, reason) = entry.run.status();
            tr {
                td { (entry.number) } (axis_cells(table, entry.point.design, false))
                td.text.(status) { (status) } td.text.name { (with_code(reason.unwrap_or_default())) } td.job { (entry.run.job) }
            }
        }
    } } }
}
