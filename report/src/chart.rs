//! Charts as plain SVG. They hold no style of their own, so a strict content policy admits them.

use maud::{Markup, html};

const WIDTH: f64 = 480.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 4.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 148.0;
const HEIGHT: f64 = BOTTOM + 22.0;
const WIDEST_BAR: f64 = 28.0;
/// About the most that a label's character takes.
const CHARACTER_WIDTH: f64 = 7.5;

#[derive(Clone, Copy)]
pub enum Tone {
    Main,
    Good,
    Caution,
    Bad,
    Faint,
    /// A gap.
    Clear,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Good => "good",
            Self::Caution => "caution",
            Self::Bad => "bad",
            Self::Faint => "faint",
            Self::Clear => "clear",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Bars, with the first series at the bottom.
    Stacked,
    Lines,
}

pub struct Series<'a> {
    pub name: &'a str,
    pub tone: Tone,
    /// One for each column.
    pub values: Vec<Option<f64>>,
}

/// A place along the horizontal axis. All are equally far apart.
#[derive(Default)]
pub struct Column {
    /// The first, the last and the middle one are written under the axis, as far as they fit.
    pub name: String,
    pub link: Option<String>,
    /// Why it stands out, if it does.
    pub alarm: Option<String>,
}

/// Its vertical axis starts at zero, or below it if a line goes there.
pub struct Chart<'a> {
    pub title: &'a str,
    pub shape: Shape,
    pub columns: &'a [Column],
    pub series: Vec<Series<'a>>,
    pub words: fn(f64) -> String,
    /// The axis reaches at least this high.
    pub least_top: f64,
}

/// Rounded, since a browser has no use for more.
fn at(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

/// The first round number from `value` up whose half is round too.
fn round_up(value: f64) -> f64 {
    let decade = 10_f64.powf(value.log10().floor());
    let steps = [1.0, 2.0, 4.0, 6.0, 8.0].map(|step| step * decade);
    steps
        .into_iter()
        .find(|step| *step >= value)
        .unwrap_or(10.0 * decade)
}

impl Chart<'_> {
    pub fn draw(&self) -> Markup {
        let values = self
            .series
            .iter()
            .flat_map(|series| series.values.iter().flatten());
        let (lowest, highest) = (values.copied().fold(0.0, f64::min), self.highest());
        let bottom = if lowest < 0.0 {
            -round_up(-lowest)
        } else {
            0.0
        };
        let top = match highest.max(self.least_top) {
            reach if reach > 0.0 => round_up(reach),
            _ if lowest < 0.0 => 0.0,
            _ => 1.0,
        };
        let y = |value: f64| at(BOTTOM - (BOTTOM - TOP) * (value - bottom) / (top - bottom));
        let summary = format!("{}: at most {}", self.title, (self.words)(highest));
        html! { figure.chart {
            figcaption { b { (self.title) } @if self.series.len() > 1 {
                @for series in &self.series { span { span class={ "key " (series.tone.class()) } {} (series.name) } }
            } }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="group" aria-label=(summary) {
                @for level in [bottom, bottom.midpoint(top), top] {
                    line x1=(LEFT) x2=(RIGHT) y1=(y(level)) y2=(y(level)) {}
                    text x=(LEFT - 6.0) y=(y(level) + 4.0) text-anchor="end" { ((self.words)(level)) }
                }
                @for (name, x, anchor) in self.labels() { text x=(x) y=(HEIGHT - 5.0) text-anchor=(anchor) { (name) } }
                @match self.shape { Shape::Stacked => (self.bars(y)), Shape::Lines => (self.lines(y)) }
                @for (index, column) in self.columns.iter().enumerate() { (self.overlay(index, column, y)) }
            }
        } }
    }

    /// Those under the axis, each with its place and its anchor.
    fn labels(&self) -> Vec<(&str, f64, &'static str)> {
        let (count, mut taken) = (self.columns.len(), Vec::<[f64; 2]>::new());
        let wanted = [
            (0, LEFT, "start", 0.0),
            (count.saturating_sub(1), RIGHT, "end", 1.0),
            (count / 2, self.x(count / 2), "middle", 0.5),
        ];
        let fitting =
            wanted
                .into_iter()
                .take(count)
                .filter_map(|(index, x, anchor, share_before)| {
                    let name = self.columns[index].name.as_str();
                    let width = CHARACTER_WIDTH * (name.chars().count() + 1) as f64;
                    let [left, right] =
                        [-share_before, 1.0 - share_before].map(|share| x + share * width);
                    let is_free = taken.iter().all(|[from, to]| right <= *from || *to <= left);
                    taken.extend(is_free.then_some([left, right]));
                    is_free.then_some((name, x, anchor))
                });
        fitting.collect()
    }

    fn values(&self, column: usize) -> impl Iterator<Item = (&Series<'_>, f64)> {
        let all = self.series.iter();
        all.filter_map(move |series| Some((series, (*series.values.get(column)?)?)))
    }

    fn height(&self, column: usize) -> f64 {
        let values = self.values(column).map(|(_, value)| value);
        match self.shape {
            Shape::Stacked => values.sum(),
            Shape::Lines => values.reduce(f64::max).unwrap_or(0.0),
        }
    }

    fn highest(&self) -> f64 {
        let heights = (0..self.columns.len()).map(|column| self.height(column));
        heights.fold(0.0, f64::max)
    }

    fn pitch(&self) -> f64 {
        (RIGHT - LEFT) / self.columns.len().max(1) as f64
    }

    fn x(&self, column: usize) -> f64 {
        at(LEFT + self.pitch() * (column as f64 + 0.5))
    }

    fn bars(&self, y: impl Fn(f64) -> f64) -> Markup {
        let width = at(WIDEST_BAR.min(self.pitch() * 0.8));
        let stack = |column| {
            let shown = self.values(column).filter(|(_, value)| *value > 0.0);
            shown.scan(0.0, |sum, (series, value)| {
                *sum += value;
                Some((series.tone, *sum - value, *sum))
            })
        };
        html! { @for column in 0..self.columns.len() { @for (tone, low, high) in stack(column) {
            // The smallest value still shows.
            @let height = at(y(low) - y(high)).max(1.0);
            rect class=(tone.class()) x=(at(self.x(column) - width / 2.0)) y=(at(y(low) - height)) width=(width) height=(height) {}
        } } }
    }

    /// A line breaks where a value is missing.
    fn lines(&self, y: impl Fn(f64) -> f64) -> Markup {
        let path = |series: &Series| {
            let step = |(column, value): (usize, &Option<f64>)| {
                let joined = column > 0 && series.values[column - 1].is_some();
                Some(format!(
                    "{}{} {}",
                    if joined { 'L' } else { 'M' },
                    self.x(column),
                    y((*value)?)
                ))
            };
            String::from_iter(series.values.iter().enumerate().filter_map(step))
        };
        html! { @for series in &self.series { g class=(series.tone.class()) {
            path d=(path(series)) {}
            @for (column, value) in series.values.iter().enumerate() {
                @if let Some(value) = value { circle cx=(self.x(column)) cy=(y(*value)) r="2.4" {} }
            }
        } } }
    }

    /// The column's alarm, and the strip that shows its values to a pointer.
    fn overlay(&self, index: usize, column: &Column, y: impl Fn(f64) -> f64) -> Markup {
        let values = self.values(index);
        let values =
            values.map(|(series, value)| format!("{}: {}", series.name, (self.words)(value)));
        let lines = [column.name.clone()]
            .into_iter()
            .chain(values)
            .chain(column.alarm.clone());
        let strip = html! {
            rect.strip x=(at(self.x(index) - self.pitch() / 2.0)) y=(TOP) width=(at(self.pitch())) height=(BOTTOM - TOP) {
                title { (Vec::from_iter(lines).join("\n")) }
            }
        };
        html! {
            @if column.alarm.is_some() { circle.alarm cx=(self.x(index)) cy=(y(self.height(index))) r="5.5" {} }
            @if let Some(link) = &column.link { a href=(link) tabindex="-1" { (strip) } } @else { (strip) }
        }
    }
}

/// A horizontal bar, of which each part takes its share.
pub fn meter(label: &str, parts: &[(Tone, f64)]) -> Markup {
    let ends = parts.iter().scan(0.0, |sum, (tone, share)| {
        let width = 100.0 * share.clamp(0.0, 1.0);
        *sum += width;
        Some((tone, *sum - width, width))
    });
    html! { svg.meter viewBox="0 0 100 1" preserveAspectRatio="none" role="img" aria-label=(label) {
        title { (label) }
        @for (tone, start, width) in ends.filter(|(_, _, width)| *width > 0.0) {
            rect class=(tone.class()) x=(at(start)) width=(at(width).max(0.4)) height="1" {}
        }
    } }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(shape: Shape, values: &[Option<f64>]) -> String {
        let columns: Vec<_> = values.iter().map(|_| Column::default()).collect();
        let series = |tone| Series {
            name: "<b>",
            tone,
            values: values.to_vec(),
        };
        let series = vec![series(Tone::Good), series(Tone::Bad)];
        let chart = Chart {
            title: "t",
            shape,
            columns: &columns,
            series,
            words: crate::figures::short,
            least_top: 1.0,
        };
        chart.draw().into_string()
    }

    #[test]
    fn bars_stack_to_the_axis_and_lines_break_at_gaps() {
        let bars = drawn(Shape::Stacked, &[Some(5.0)]);
        assert!(bars.contains(r#"y="78" width="28" height="70""#), "{bars}");
        assert!(bars.contains(r#"y="8" width="28" height="70""#), "{bars}");
        let lines = drawn(Shape::Lines, &[Some(1.0), Some(0.0), None, Some(0.5)]);
        assert!(
            lines.contains(r#"d="M115.5 8L218.5 148M424.5 78""#),
            "{lines}"
        );
        assert!(lines.contains("&lt;b&gt;"));
        assert!(!drawn(Shape::Lines, &[]).contains("NaN"));
    }
}
