//! The sweep's `report.html`: one page that runs no script, and links to its points' reports.

mod tables;

use kiln_report::figures::{area, count, duration, energy, plural, power, rate, score};
use kiln_report::{Dot, card, scatter, with_code};
use maud::{Markup, html};

use crate::goals::FrontObjective::{self, *};
use crate::space::Model;
use crate::table::{Entry, Table};

pub(crate) fn render(table: &Table, warnings: &[String]) -> String {
    let (summary, space) = (table.summary(), table.space);
    let omits = Vec::from_iter(table.energy_omits());
    let fixed = space.axes.iter().filter(|it| it.values.len() == 1);
    let fixed = Vec::from_iter(fixed.map(|it| format!("{} = {}", it.name, it.values[0])));
    let objectives = Vec::from_iter(space.objectives().into_iter().map(FrontObjective::noun));
    let body = html! {
        h1 { "Design-space sweep" }
        p.note {
            "Points: " (summary.points)
            @if summary.space_points > summary.points as u64 { ", which a search picked from " (count(summary.space_points)) }
            ". Compiled: " (summary.compiled) ". Refused: " (summary.refused)
            ". Failed: " (summary.failed) ". From the cache: " (summary.cache_hits) "."
        }
        @if !fixed.is_empty() { p.note { "The same at every point: " (fixed.join(", ")) "." } }
        @if summary.generated_meshes > 0 {
            p.note { "Points with a generated mesh in place of the target's NoC table: " (summary.generated_meshes) "." }
        }
        @if !omits.is_empty() { p.note { "Energy leaves out: " (omits.join(", ")) "." } }
        @for warning in warnings { p.alert { "Warning: " (with_code(warning)) } }
        p {
            "The Pareto fronts weigh " (objectives.join(", ")) ". A point is on one unless another is at least as good in each, "
            "and better in one. Times and energy are simulated, and power is at the rate that a model needs, or else at full speed. A point's number leads to its report, and "
            code { "kiln get JOB --out DIR" } " fetches its program."
        }
        (chips(table))
        @for (model, entries) in table.by_model() { h2 { (model.name) } (self::model(table, model, entries)) }
    };
    let names = Vec::from_iter(space.models.iter().map(|it| &*it.name));
    kiln_report::page(
        &format!("Kiln sweep of {}", names.join(", ")),
        include_str!("page/sweep.css"),
        body,
    )
}

/// With one model and no constraints, its own front says all.
fn chips(table: &Table) -> Markup {
    let models = &table.space.models;
    let front = Vec::from_iter(table.chips.iter().filter(|it| it.on_front));
    let summary = table.summary();
    html! { @if models.len() > 1 || models[0].constraints.limits().next().is_some() {
        h2 { "Which chip" }
        @for model in models.iter().filter(|it| it.constraints.limits().next().is_some()) {
            p.note { (model.name) " needs " (Vec::from_iter(model.constraints.limits().map(limit)).join(", ")) "." }
        }
        @match table.chips.iter().find(|it| it.is_suitable()) {
            None => p.alert { "No chip suits every model. " (plural(summary.chips, "chip")) " were tried, and each point says what it misses." },
            Some(least) => {
                dl {
                    (card("Least area that suits every model", area(least.area_mm2.unwrap_or_default()), table.in_words(least.design, true)))
                    (card("Chips that suit every model", summary.suitable_chips, format!("of {} that were tried", summary.chips)))
                }
                h3 { "The front over all models, smallest first (" (front.len()) ")" }
                (tables::chips(table, &front))
            }
        }
    } }
}

fn limit((objective, value): (FrontObjective, f64)) -> String {
    match objective {
        Throughput => format!("{} samples a second", rate(value)),
        Accuracy => format!("an accuracy of {value}"),
        _ => format!(
            "{} at most {}",
            objective.noun(),
            show(objective, value, None)
        ),
    }
}

/// `measure` is that of the accuracy.
fn show(objective: FrontObjective, value: f64, measure: Option<&str>) -> String {
    match objective {
        Throughput => rate(value),
        Latency => duration(value),
        Energy => energy(value),
        Area => area(value),
        Accuracy if measure.is_some_and(|it| it.starts_with("cosine")) => format!("{value:.4}"),
        Accuracy => score(value),
        Power => power(value),
        Crossbars => count(value as u64),
    }
}

fn title(objective: FrontObjective, measure: Option<&str>) -> &'static str {
    match (objective, measure) {
        (Throughput, _) => "Samples/s",
        (Latency, _) => "Latency",
        (Energy, _) => "Energy",
        (Area, _) => "Area",
        (Accuracy, Some("top1")) => "Top-1",
        (Accuracy, Some("agreement")) => "Agreement",
        (Accuracy, Some("cosine_min")) => "Lowest cosine",
        (Accuracy, _) => "Mean cosine",
        (Power, _) => "Power",
        (Crossbars, _) => "Crossbars on the chip",
    }
}

/// One model's entries, for the figures that they have.
#[derive(Clone, Copy)]
struct Results<'a> {
    model: &'a Model,
    entries: &'a [Entry],
}

impl<'a> Results<'a> {
    fn value(self, objective: FrontObjective, entry: &Entry) -> Option<f64> {
        objective.value(entry.run.figures()?, &self.model.constraints)
    }

    fn has(self, objective: FrontObjective) -> bool {
        self.entries
            .iter()
            .any(|it| self.value(objective, it).is_some())
    }

    fn measure(self) -> Option<&'a str> {
        self.entries
            .iter()
            .find_map(|it| Some(&*it.run.figures()?.accuracy.as_ref()?.measure))
    }

    fn text(self, objective: FrontObjective, entry: &Entry) -> String {
        self.value(objective, entry)
            .map(|it| show(objective, it, self.measure()))
            .unwrap_or_default()
    }
}

fn link(entry: &Entry, text: impl maud::Render) -> Markup {
    html! { @if let Some(report) = entry.report() { a href=(report) { (text) } } @else { (text) } }
}

fn model(table: &Table, model: &Model, entries: &[Entry]) -> Markup {
    let results = Results { model, entries };
    let (mut compiled, rest): (Vec<&Entry>, Vec<&Entry>) =
        entries.iter().partition(|it| it.run.figures().is_some());
    let speed = |entry: &Entry| results.value(Throughput, entry).unwrap_or_default();
    compiled.sort_by(|a, b| speed(b).total_cmp(&speed(a)));
    let those =
        |test: fn(&Entry) -> bool| Vec::from_iter(compiled.iter().copied().filter(|it| test(it)));
    let (front, beaten, missing) = (
        those(|it| it.on_front),
        those(|it| it.meets() && !it.on_front),
        those(|it| !it.meets()),
    );
    html! {
        @if !front.is_empty() { (extremes(results, &those(Entry::meets))) }
        @if !compiled.is_empty() { (plots(table, results, &compiled)) }
        @if !front.is_empty() {
            h3 { "The Pareto front, fastest first (" (front.len()) ")" }
            (tables::points(table, results, &front))
        }
        @for (heading, some) in [("Points that the front beats", &beaten), ("Points that miss a constraint", &missing)] {
            @if !some.is_empty() {
                details open[front.is_empty()] { summary { (heading) " (" (some.len()) ")" } (tables::points(table, results, some)) }
            }
        }
        @if !rest.is_empty() {
            details open { summary { "Points without a program (" (rest.len()) ")" } (tables::reasons(table, &rest)) }
        }
    }
}

/// The best point in each figure. `points` are fastest first, which settles ties.
fn extremes(results: Results, points: &[&Entry]) -> Markup {
    let titles = [
        (Throughput, "Most samples a second"),
        (Latency, "Lowest latency"),
        (Energy, "Least energy"),
        (Area, "Least area"),
        (Accuracy, "Best accuracy"),
    ];
    let best = |objective: FrontObjective| {
        let cost = |it: &Entry| {
            it.run
                .figures()
                .map_or(0.0, |it| objective.cost(it, &results.model.constraints))
        };
        points
            .iter()
            .min_by(|a, b| cost(a).total_cmp(&cost(b)))
            .filter(|_| results.has(objective))
    };
    html! { dl { @for (objective, title) in titles { @if let Some(entry) = best(objective) {
        (card(title, results.text(objective, entry), link(entry, format!("point {}", entry.number))))
    } } } }
}

fn plots(table: &Table, results: Results, compiled: &[&Entry]) -> Markup {
    let axis = |objective| match objective {
        Latency => ("Latency, ms".into(), 1e6),
        Energy => ("Energy of a sample, µJ".into(), 1e6),
        Area => ("Area, mm²".into(), 1.0),
        Power => ("Power, W".into(), 1.0),
        _ => (title(objective, results.measure()).to_owned(), 1.0),
    };
    let plot = |up: FrontObjective| {
        let [(x, across_unit), (y, up_unit)]: [(String, f64); 2] = [Area, up].map(axis);
        let dot = |entry: &&Entry| {
            Some(Dot {
                at: [
                    results.value(Area, entry)? / across_unit,
                    results.value(up, entry)? / up_unit,
                ],
                number: entry.number as usize,
                marked: entry.on_front,
                link: entry.report(),
                words: format!(
                    "Point {}: {}",
                    entry.number,
                    table.in_words(entry.point.design, false)
                ),
            })
        };
        scatter(&Vec::from_iter(compiled.iter().filter_map(dot)), [&x, &y])
    };
    html! {
        div.plots { @for objective in table.space.objectives().into_iter().filter(|&it| it != Area && results.has(it)) { (plot(objective)) } }
        p.note { "Points with the same figures are drawn around their place." span.key.front {} "on the front" span.key.crossbar {} "not on it" }
    }
}
