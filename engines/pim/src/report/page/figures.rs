//! The page's pictures, as SVG.

use kiln_report::figures::duration;
use kiln_statistics::quantile;
use maud::{Markup, html};

use super::percent;
use crate::report::timeline::Lane;
use crate::report::{Activity, Report, Timeline, Winner};

const WIDTH: usize = 1040;
/// Room for labels, left of a plot.
const MARGIN: usize = 64;
const PLOT: usize = WIDTH - MARGIN;

pub(crate) fn timeline(timeline: &Timeline) -> Markup {
    let row = (560 / timeline.lanes.len()).clamp(1, 14);
    let bottom = row * timeline.lanes.len();
    let tops = timeline.stages().scan(0, |top, lanes| {
        Some((std::mem::replace(top, *top + row * lanes.len()), lanes))
    });
    let mut labelled_to = 0;
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " (bottom + 20) } role="img" aria-label="What each core does during one period" {
            @for (top, lanes) in tops {
                line x1="0" x2=(WIDTH) y1=(top) y2=(top) {}
                @if top >= labelled_to {
                    @let () = labelled_to = top + 10;
                    text x="0" y=(top + 9) { "stage " (lanes[0].stage) }
                }
                @for (index, lane) in lanes.iter().enumerate() {
                    @let columns = columns(lane, timeline.period_ns);
                    @for (x, run) in columns.chunk_by(|a, b| a == b).scan(MARGIN, |x, run| Some((std::mem::replace(x, *x + run.len()), run))) {
                        @if let Some((activity, label)) = run[0] {
                            rect class=(activity.name()) x=(x) y=(top + index * row) width=(run.len()) height=(row - usize::from(row > 3)) {
                                title { "core " (lane.core.0) ": " (label) }
                            }
                        }
                    }
                }
            }
            @for (quarter, anchor) in ["start", "middle", "middle", "middle", "end"].into_iter().enumerate() {
                text x=(MARGIN + quarter * PLOT / 4) y=(bottom + 15) text-anchor=(anchor) {
                    @if quarter == 0 { "0" } @else { (duration(timeline.period_ns * quarter as f64 / 4.0)) }
                }
            }
        }
    }
}

/// What the core does at the middle of each pixel, which bounds the picture's size.
fn columns<'a>(lane: &Lane<'a>, period_ns: f64) -> Vec<Option<(Activity, &'a str)>> {
    let at = |column: usize| {
        let time = (column as f64 + 0.5) * period_ns / PLOT as f64;
        let span = lane
            .spans
            .get(lane.spans.partition_point(|span| span.time.end <= time))?;
        span.time
            .contains(&time)
            .then_some((span.activity, span.label))
    };
    (0..PLOT).map(at).collect()
}

pub(crate) fn chip(winner: &Winner, timeline: &Timeline) -> Markup {
    const CELL: [usize; 2] = [68, 46];
    const BAR: f64 = 56.0;
    let [rows, columns] = winner.chip.target.layout().map(|count| count as usize);
    let mut lanes = vec![None; winner.chip.cores];
    timeline
        .lanes
        .iter()
        .for_each(|lane| lanes[lane.core.index()] = Some(lane));
    html! {
        svg width=(columns * CELL[0]) viewBox={ "0 0 " (columns * CELL[0]) " " (rows * CELL[1]) } role="img" aria-label="The cores by stage and use" {
            @for (core, lane) in lanes.into_iter().enumerate() {
                g.cell transform={ "translate(" (core % columns * CELL[0] + 1) " " (core / columns * CELL[1] + 1) ")" } {
                    @if let Some(lane) = lane {
                        @let own = std::slice::from_ref(lane);
                        @let busy = percent(timeline.utilisation(own));
                        title { "core " (core) ", stage " (lane.stage) ", " (busy) " busy" }
                        // The golden angle keeps neighbouring stages far apart in hue.
                        rect width="64" height="42" rx="4" style={ "fill:hsl(" (lane.stage * 137 % 360) " 45% var(--tone))" } {}
                        text x="32" y="14" font-weight="600" { "stage " (lane.stage) }
                        text x="32" y="27" { (busy) }
                        @for (index, activity) in Activity::ALL.into_iter().enumerate() {
                            @let before: f64 = Activity::ALL[..index].iter().map(|&earlier| timeline.share(own, earlier)).sum();
                            rect class=(activity.name()) x=(format!("{:.1}", 4.0 + BAR * before)) y="32" height="6"
                                width=(format!("{:.1}", BAR * timeline.share(own, activity))) {}
                        }
                    } @else {
                        title { "core " (core) " is not used" }
                        rect.idle width="64" height="42" rx="4" {}
                    }
                }
            }
        }
    }
}

/// Each candidate's interval in the order of the search. The slowest tenth is drawn at the top.
pub(crate) fn candidates(report: &Report) -> Markup {
    const HEIGHT: f64 = 170.0;
    let intervals: Vec<f64> = report
        .candidates
        .iter()
        .filter_map(|candidate| candidate.interval_ns)
        .collect();
    if intervals.is_empty() {
        return html! {};
    }
    let slow = quantile(&intervals, 0.9);
    let top = slow.max(report.first_candidate_interval_ns.unwrap_or(0.0)) * 1.02;
    let base = report.lower_bound_ns.min(intervals[0]);
    let y = |ns: f64| format!("{:.1}", 8.0 + HEIGHT * (top - ns.min(top)) / (top - base));
    let x = |index: usize| MARGIN + 6 + index * (PLOT - 12) / report.candidates.len();
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT + 32.0) } role="img" aria-label="The interval of each candidate" {
            @for level in [base, base.midpoint(top), top] {
                line.bound[level == base] x1=(MARGIN) x2=(WIDTH) y1=(y(level)) y2=(y(level)) {}
                text x="0" y=(y(level)) dy="4" { (duration(level)) }
            }
            text x=(WIDTH) y=(y(base)) dy="-4" text-anchor="end" { "lower bound" }
            text x=(MARGIN + PLOT / 2) y=(HEIGHT + 26.0) text-anchor="middle" { (report.candidates.len()) " candidates, in the order they were found" }
            @for candidate in &report.candidates {
                @if let Some(ns) = candidate.interval_ns {
                    @let won = report.selection == Some(candidate.index);
                    circle.won[won] cx=(x(candidate.index)) cy=(y(ns)) r=(if won { 5 } else { 3 }) {
                        title { (candidate.index) ": " (candidate.origin) ", " (duration(ns)) }
                    }
                }
            }
        }
    }
}
