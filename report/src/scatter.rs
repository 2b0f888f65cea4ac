//! A scatter plot of points, as SVG.

use std::collections::HashMap;

use maud::{Markup, html};

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 340.0;
/// The edges of the area that dots can be in.
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 28.0;
const TOP: f64 = 28.0;
const BOTTOM: f64 = HEIGHT - 40.0;
/// The width and height that a dot's number takes up.
const LABEL: [f64; 2] = [22.0, 11.0];

const RADIUS: f64 = 4.5;
/// More dots than this at one place would spread far enough to mislead.
const MOST_ASIDE: usize = 12;

pub struct Dot {
    pub at: [f64; 2],
    pub number: usize,
    /// It has another colour, and shows its number.
    pub marked: bool,
    pub link: Option<String>,
    /// Shown on hovering.
    pub words: String,
}

/// A linear scale from `first * step` to `last * step`.
struct Axis<'a> {
    title: &'a str,
    step: f64,
    first: i64,
    last: i64,
}

impl<'a> Axis<'a> {
    /// Covers `values`, of which there must be some, in a few round steps.
    fn over(title: &'a str, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| {
            (low.min(value), high.max(value))
        });
        // Values that are equal, or nearly so, must not look far apart.
        let rough = (high - low).max(high / 10.0).max(1e-6) / 6.0;
        let decade = 10_f64.powf(rough.log10().floor());
        let multiple = [1.0, 2.0, 5.0].into_iter().find(|m| m * decade >= rough);
        let step = multiple.unwrap_or(10.0) * decade;
        Self {
            title,
            step,
            first: ((low / step).ceil() as i64 - 1).max(0),
            last: (high / step).floor() as i64 + 1,
        }
    }

    /// Where `value` falls between `start` and `end`, to a tenth of a pixel.
    fn place(&self, value: f64, start: f64, end: f64) -> f64 {
        let share = (value / self.step - self.first as f64) / (self.last - self.first) as f64;
        ((start + share * (end - start)) * 10.0).round() / 10.0
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        (self.first..=self.last).map(move |index| {
            let value = index as f64 * self.step;
            (value, format!("{value:.decimals$}"))
        })
    }
}

/// There must be some dots. The titles are for across and up.
pub fn scatter(dots: &[Dot], titles: [&str; 2]) -> Markup {
    let [across, up] =
        [0, 1].map(|axis| Axis::over(titles[axis], dots.iter().map(|dot| dot.at[axis])));
    let x = |value| across.place(value, LEFT, RIGHT);
    let y = |value| up.place(value, BOTTOM, TOP);
    let (marked, plain): (Vec<&Dot>, Vec<&Dot>) = dots.iter().partition(|dot| dot.marked);
    let mut crowds = HashMap::<[i64; 2], usize>::new();
    let mut placed = Vec::from_iter(marked.iter().chain(&plain).map(|&dot| {
        let at = [x(dot.at[0]), y(dot.at[1])];
        let earlier = crowds
            .entry(at.map(|it| (it / RADIUS).round() as i64))
            .or_default();
        (dot, aside(at, std::mem::replace(earlier, *earlier + 1)))
    }));
    let mut labels: Vec<(usize, [f64; 2])> = Vec::new();
    for &(dot, at) in &placed[..marked.len()] {
        let apart = |other: [f64; 2]| (0..2).any(|i| (at[i] - other[i]).abs() >= LABEL[i]);
        if labels.iter().all(|&(_, other)| apart(other)) {
            labels.push((dot.number, at));
        }
    }
    placed.reverse();
    html! { div.wide.scatter {
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label={ (up.title) " against " (across.title) } {
            @for (value, text) in across.ticks() {
                line x1=(x(value)) x2=(x(value)) y1=(TOP) y2=(BOTTOM) {}
                text x=(x(value)) y=(BOTTOM + 15.0) text-anchor="middle" { (text) }
            }
            @for (value, text) in up.ticks() {
                line x1=(LEFT) x2=(RIGHT) y1=(y(value)) y2=(y(value)) {}
                text x=(LEFT - 8.0) y=(y(value)) dy="4" text-anchor="end" { (text) }
            }
            text.label x=((LEFT + RIGHT) / 2.0) y=(HEIGHT - 6.0) text-anchor="middle" { (across.title) }
            text.label x="0" y="12" { (up.title) }
            @for (dot, [x, y]) in placed {
                a href=[&dot.link] {
                    circle.won[dot.marked] cx=(x) cy=(y) r=(RADIUS) {
                        title { (dot.words) }
                    }
                }
            }
            @for (number, [x, y]) in labels { text.label x=(x) y=(y) dx="7" dy="4" { (number) } }
        }
    } }
}

/// Where a dot goes if so many are at its place already: on a tight spiral around them.
fn aside([x, y]: [f64; 2], earlier: usize) -> [f64; 2] {
    const GOLDEN_ANGLE: f64 = 2.4;
    let turn = earlier.min(MOST_ASIDE) as f64;
    let (sine, cosine) = (GOLDEN_ANGLE * turn).sin_cos();
    [
        x + RADIUS * turn.sqrt() * cosine,
        y + RADIUS * turn.sqrt() * sine,
    ]
    .map(|it| (it * 10.0).round() / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_points_do_not_hide_each_other() {
        let dot = |number| Dot {
            at: [1.0, 1.0],
            number,
            marked: false,
            link: None,
            words: String::new(),
        };
        let svg = scatter(&[1, 2, 3].map(dot), ["", ""]).into_string();
        let places = svg.split("cx=").skip(1).map(|it| it.split(" r=").next());
        assert_eq!(std::collections::HashSet::<_>::from_iter(places).len(), 3);
    }

    #[test]
    fn an_axis_covers_its_values_in_round_steps() {
        let ticks = |values: &[f64]| {
            let axis = Axis::over("", values.iter().copied());
            axis.ticks().map(|(_, text)| text).collect::<Vec<_>>()
        };
        assert_eq!(
            ticks(&[310.0, 95.0]),
            ["50", "100", "150", "200", "250", "300", "350"]
        );
        assert_eq!(ticks(&[0.03, 0.71]), ["0.0", "0.2", "0.4", "0.6", "0.8"]);
        assert_eq!(ticks(&[4096.0]), ["4000", "4100"]);
    }
}
