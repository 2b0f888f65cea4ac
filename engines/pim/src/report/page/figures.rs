//! The page's pictures, as SVG.

use kiln_report::figures::duration;
use maud::{Markup, html};

use super::percent;
use crate::report::timeline::Lane;
use crate::report::{Activity, Timeline, Winner};

pub(super) const WIDTH: usize = 1040;
/// Room for labels, left of a plot.
pub(super) const MARGIN: usize = 64;
pub(super) const PLOT: usize = WIDTH - MARGIN;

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
