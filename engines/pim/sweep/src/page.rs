//! The sweep's `report.html`: one page that needs no other file and runs no script.

use bytesize::ByteSize;
use kiln_report::figures::{duration, energy, rate};
use kiln_report::{Dot, scatter};
use maud::{Markup, html};

use crate::space::{Design, Noc, Space};
use crate::table::{Entry, Figures, Table};

/// A design's parameter: its title, and its value in words.
type Parameter = (&'static str, fn(&Design) -> String);

const PARAMETERS: [Parameter; 9] = [
    ("Cores", |at| at.cores.to_string()),
    ("Crossbars a core", |at| at.crossbars_per_core.to_string()),
    ("Crossbar size", |at| {
        format!("{} x {}", at.crossbar_size[0], at.crossbar_size[1])
    }),
    ("Cell bits", |at| at.cell_bits.to_string()),
    ("ADCs", |at| at.adcs.to_string()),
    ("ROB size", |at| at.rob_size.to_string()),
    ("Local memory", |at| {
        ByteSize(at.local_memory_bytes).to_string()
    }),
    ("Stages", |at| {
        at.stages.map_or("auto".into(), |count| count.to_string())
    }),
    ("Objective", |at| at.objective.name().into()),
];

type Compiled<'a> = (&'a Entry, &'a Figures);

pub(crate) fn render(table: &Table, warnings: &[String]) -> String {
    let summary = table.summary();
    let (swept, fixed): (Vec<Parameter>, Vec<Parameter>) =
        PARAMETERS.into_iter().partition(|(_, value)| {
            let mut pairs = table.entries.windows(2);
            pairs.any(|pair| value(&pair[0].point.design) != value(&pair[1].point.design))
        });
    let omits = Vec::from_iter(table.energy_omits());
    let has_energy = table.space.base.has_power_figures();
    let body = html! {
        h1 { "Design-space sweep" }
        p.note {
            "Points: " (summary.points) ". Compiled: " (summary.compiled) ". Refused: " (summary.refused)
            ". Failed: " (summary.failed) ". From the cache: " (summary.cache_hits) "."
        }
        @if let Some(first) = table.entries.first().filter(|_| !fixed.is_empty()) {
            p.note { "The same at every point. " (describe(&first.point.design, &fixed)) "." }
        }
        @if summary.generated_meshes > 0 {
            p.note { (summary.generated_meshes) " of the points have a generated mesh, and not the target's NoC table." }
        }
        @if !omits.is_empty() { p.note { "Energy leaves out: " (omits.join(", ")) "." } }
        @for warning in warnings { p.alert { "Warning: " (warning) } }
        p {
            "A point is on its model's Pareto front unless another is at least as good in throughput"
            @if table.space.minds_latency() { ", latency" }
            @if has_energy { ", energy" }
            " and the chip's crossbars, and better in one. All figures are simulated. "
            code { "kiln get JOB --out DIR" } " fetches a point's program and report."
        }
        @for (name, entries) in table.by_model() { h2 { (name) } (model(table.space, entries, &swept)) }
    };
    let title = format!("Kiln sweep of {}", table.space.models.join(", "));
    kiln_report::page(&title, include_str!("page/sweep.css"), body)
}

fn describe(design: &Design, parameters: &[Parameter]) -> String {
    let parts = parameters
        .iter()
        .map(|(title, value)| format!("{title}: {}", value(design)));
    parts.collect::<Vec<_>>().join(". ")
}

fn model(space: &Space, entries: &[Entry], swept: &[Parameter]) -> Markup {
    let mut compiled: Vec<Compiled> = entries
        .iter()
        .filter_map(|entry| Some((entry, entry.figures()?)))
        .collect();
    compiled.sort_by(|(_, a), (_, b)| a.simulated_interval_ns.total_cmp(&b.simulated_interval_ns));
    let (front, beaten): (Vec<Compiled>, Vec<Compiled>) =
        compiled.iter().partition(|(entry, _)| entry.on_front);
    let rest: Vec<_> = entries.iter().filter(|at| at.figures().is_none()).collect();
    html! {
        @if !front.is_empty() {
            (extremes(space, &front))
            (plots(space, &compiled, swept))
            h3 { "The Pareto front, fastest first (" (front.len()) ")" }
            (results(space, &front, swept))
        }
        @if !beaten.is_empty() {
            details { summary { "Points that the front beats (" (beaten.len()) ")" } (results(space, &beaten, swept)) }
        }
        @if !rest.is_empty() {
            details open { summary { "Points without a program (" (rest.len()) ")" } (reasons(&rest, swept)) }
        }
    }
}

/// The best point in each figure. `front` is fastest first, which settles ties.
fn extremes(space: &Space, front: &[Compiled]) -> Markup {
    let card = |title: &str, cost: fn(&Compiled) -> f64, show: fn(f64) -> String| {
        let best = front.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)));
        html! { @if let Some(best @ (entry, _)) = best {
            (kiln_report::card(title, show(cost(best)), html! { a href={ "#point-" (entry.number) } { "point " (entry.number) } }))
        } }
    };
    html! { dl {
        (card("Highest throughput", |(_, at)| at.simulated_interval_ns, |ns| format!("{} samples/s", rate(1e9 / ns))))
        @if space.minds_latency() { (card("Lowest latency", |(_, at)| at.simulated_latency_ns, duration)) }
        @if has_energy(front) { (card("Least energy", |(_, at)| at.energy_pj.unwrap_or_default(), |pj| format!("{} a sample", energy(pj)))) }
        (card("Smallest chip", |(at, _)| at.point.design.crossbars() as f64, |count| format!("{count} crossbars")))
    } }
}

fn plots(space: &Space, compiled: &[Compiled], swept: &[Parameter]) -> Markup {
    let plot = |title: &str, x: fn(&Compiled) -> f64| {
        let dot = |point @ (entry, figures): &Compiled| Dot {
            at: [x(point), figures.samples_per_second()],
            number: entry.number,
            marked: entry.on_front,
            link: Some(format!("#point-{}", entry.number)),
            words: format!(
                "Point {}. {}",
                entry.number,
                describe(&entry.point.design, swept)
            ),
        };
        let dots: Vec<_> = compiled.iter().map(dot).collect();
        scatter(&dots, [title, "Samples a second"])
    };
    html! {
        div.plots {
            (plot("Crossbars on the chip", |(at, _)| at.point.design.crossbars() as f64))
            @if space.minds_latency() { (plot("Latency, ms", |(_, at)| at.simulated_latency_ns / 1e6)) }
            @if has_energy(compiled) { (plot("Energy for a sample, µJ", |(_, at)| at.energy_pj.unwrap_or_default() / 1e6)) }
        }
        p.note { "Up and to the left is better." span.key.front {} "on the front" span.key.crossbar {} "beaten" }
    }
}

fn results(space: &Space, points: &[Compiled], swept: &[Parameter]) -> Markup {
    html! { div.wide { table {
        tr {
            (titles(swept))
            th.text { "NoC" } th { "Samples/s" } th { "Interval" } th { "Latency" } @if has_energy(points) { th { "Energy" } }
            th { "Crossbars on chip" } th { "Crossbars used" } th { "Stages used" } th.text { "Job" }
        }
        @for (entry, figures) in points {
            tr id={ "point-" (entry.number) } {
                (cells(entry, swept))
                td.text { @if space.noc(&entry.point.design) == Noc::Mesh { "mesh" } @else { "target" } }
                td { (rate(figures.samples_per_second())) }
                td { (duration(figures.simulated_interval_ns)) } td { (duration(figures.simulated_latency_ns)) }
                @if let Some(pj) = figures.energy_pj { td { (energy(pj)) } }
                td { (entry.point.design.crossbars()) } td { (figures.resources.crossbars) }
                td { (figures.resources.stages) } td.job { (entry.run.job) }
            }
        }
    } } }
}

fn reasons(entries: &[&Entry], swept: &[Parameter]) -> Markup {
    html! { div.wide { table {
        tr { (titles(swept)) th.text { "Reason" } th.text { "Job" } }
        @for entry in entries {
            @let (status, reason) = entry.status();
            tr { (cells(entry, swept)) td.text { (status) ": " (reason.unwrap_or_default()) } td.job { (entry.run.job) } }
        }
    } } }
}

fn titles(swept: &[Parameter]) -> Markup {
    html! { th { "Point" } @for (title, _) in swept { th { (title) } } }
}

fn cells(entry: &Entry, swept: &[Parameter]) -> Markup {
    html! { td { (entry.number) } @for (_, value) in swept { td { (value(&entry.point.design)) } } }
}

fn has_energy(points: &[Compiled]) -> bool {
    points
        .iter()
        .all(|(_, figures)| figures.energy_pj.is_some())
}
