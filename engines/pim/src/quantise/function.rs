//! A function of one element in integers: its argument's range, and how closely to follow it there.

use kiln_pim_model::graph::{Function, Table};
use kiln_statistics::quantile;

use super::approximate::{Point, approximate};
use super::format::{Format, LEVELS_8, LEVELS_16};
use super::network::Grid;
use super::pieces::{Argument, evaluate};
use super::program::FIXED_ONE;
use super::ranges::{Ranges, within};
use super::sum::{Sum, TermBits, UNLIMITED};

/// The tolerance, as a share of the value and of a typical channel's deviation. An 8-bit step is
/// about a tenth of a deviation.
const SHARE_OF_VALUE: f64 = 1.0 / 256.0;
const SHARE_OF_DEVIATION: f64 = 1.0 / 64.0;
/// Where the samples went, it is at most this share of a deviation, however large the value.
const LARGEST_SHARE_OF_DEVIATION: f64 = 1.0 / 32.0;
/// It need never be under this share of an 8-bit output's step.
const SHARE_OF_STEP: f64 = 1.0 / 8.0;
/// Where none went, it is this many times looser.
const UNSEEN_LENIENCY: f64 = 4.0;
/// A positive argument, such as a variance, may span orders of magnitude.
const POSITIVE_LEVELS: i32 = 1 << 24;
const EVEN_POINTS: i32 = 2048;
/// Further points close in on 0, each this many times nearer than the last.
const POINT_RATIO: f64 = 1.02;

pub(super) struct Fitter<'a> {
    pub function: &'a Function,
    pub input: Ranges<'a>,
    pub output: Ranges<'a>,
    /// How the output is stored.
    pub format: Format,
}

impl Fitter<'_> {
    pub(super) fn apply(&self, argument: Sum) -> Sum {
        let argument = self.argument(argument);
        let points = self.points(argument.range, argument.step, argument.origin);
        let values = points.iter().map(|point| point.y);
        let limits = [
            values.clone().fold(f64::MAX, f64::min),
            values.fold(f64::MIN, f64::max),
        ];
        let fit = approximate(&points, argument.step);
        Sum {
            limits,
            ..evaluate(&fit, argument)
        }
    }

    fn argument(&self, sum: Sum) -> Argument {
        let [least, most] = self.domain(sum.limits);
        // Integers that already have one meaning are best left as they are.
        if let Some((term, origin)) = sum.only_term()
            && let (Some(step), Some(origin)) = (term.factor.uniform(), origin.uniform())
            && step.is_normal()
            && step > 0.0
            && term.largest_bound() < f64::from(1 << 30)
            && (origin == 0.0 || term.largest_bound() > LEVELS_16.into())
        {
            let bound = term.largest_bound();
            let ends = [
                ((least - origin) / step).floor(),
                ((most - origin) / step).ceil(),
            ];
            let range = ends.map(|end| end.clamp(-bound, bound) as i32);
            let integers = term.integers.clone().clamped(range);
            return Argument {
                integers,
                range,
                step,
                origin,
            };
        }
        let is_positive = self.input.statistics.whole.seen()[0] >= 0.0;
        let levels = if is_positive {
            POSITIVE_LEVELS
        } else {
            LEVELS_16
        };
        let (offset, bits) = (
            Table::scalar(0.0),
            TermBits(if is_positive { 21 } else { 22 }),
        );
        let step = (most.max(-least) / f64::from(levels)).max(sum.finest_scale(&offset, bits));
        let range = [least, most].map(|end| (end / step).round() as i32);
        let scale = Table::scalar(step);
        let integers = sum.round(
            &Grid {
                scale,
                offset,
                range,
            },
            bits,
        );
        Argument {
            integers,
            range,
            step,
            origin: 0.0,
        }
    }

    /// The argument's range, less any ends over which the function does not change.
    fn domain(&self, limits: [f64; 2]) -> [f64; 2] {
        let [least, most] = within(
            self.input.whole(Format::per_channel(LEVELS_16).uniform()),
            limits,
        );
        let step = (most - least).max(f64::MIN_POSITIVE) / f64::from(EVEN_POINTS);
        let points = self.points([0, EVEN_POINTS], step, least);
        let is_like = |end: &Point, point: &Point| {
            (point.y - end.y).abs() <= end.tolerance.min(point.tolerance) / 8.0
        };
        let (first, last) = (&points[0], &points[points.len() - 1]);
        let flat_start = points.iter().take_while(|it| is_like(first, it)).count();
        let flat_end = points
            .iter()
            .rev()
            .take_while(|it| is_like(last, it))
            .count();
        // Two points of each flat end stay, so that rounding the range cannot cut off a jump.
        let start = points[flat_start.saturating_sub(2)].x;
        let end = points[points.len() - 1 - flat_end.saturating_sub(2)].x;
        [start, end.max(start)].map(|x| least + x * step)
    }

    /// The function at integers within `range`, kept to what its output can hold.
    fn points(&self, range: [i32; 2], step: f64, origin: f64) -> Vec<Point> {
        let ([least, most], zero) = (range.map(f64::from), -origin / step);
        let even = (0..=EVEN_POINTS)
            .map(|nth| least + (most - least) * f64::from(nth) / f64::from(EVEN_POINTS));
        let distances = std::iter::successors(Some(0.5), |it| Some(it * POINT_RATIO));
        let near_zero = distances
            .take_while(|&it| it < most - least)
            .flat_map(|it| [zero - it, zero, zero + it]);
        let inside = even
            .chain(near_zero)
            .map(f64::round)
            .filter(|x| (least..=most).contains(x));
        let mut xs = Vec::from_iter(inside.map(|x| x + 0.0));
        xs.sort_by(f64::total_cmp);
        xs.dedup();
        let reals = Vec::from_iter(xs.iter().map(|x| x * step + origin));

        let [low, high] = self.output.whole(Format::per_channel(LEVELS_16).uniform());
        let mut ys = self.function.at(&reals);
        // Where it is not defined, it takes the value from where it next is.
        let mut last = ys
            .iter()
            .rev()
            .copied()
            .find(|y| !y.is_nan())
            .unwrap_or(0.0);
        for y in ys.iter_mut().rev() {
            last = if y.is_nan() { last } else { *y };
            *y = last.clamp(low, high);
        }
        let (tolerance, seen) = (
            self.tolerance(high - low),
            self.input.statistics.whole.seen(),
        );
        let point = |((x, y), real): ((f64, f64), f64)| {
            let tolerance = tolerance(y, (seen[0]..=seen[1]).contains(&real));
            Point { x, y, tolerance }
        };
        xs.into_iter().zip(ys).zip(reals).map(point).collect()
    }

    /// For a value, and whether the samples went there.
    fn tolerance(&self, span: f64) -> impl Fn(f64, bool) -> f64 {
        let statistics = self.output.statistics;
        let deviations = statistics
            .channels
            .iter()
            .map(|channel| channel.deviation());
        let mut deviations = Vec::from_iter(deviations.filter(|&it| it > 0.0));
        deviations.sort_by(f64::total_cmp);
        let deviation = (deviations.get(deviations.len() / 4).copied()).unwrap_or(span / 64.0);
        // A positive result may be a factor or a weight, whose small values count as much as its large.
        let floor = match statistics.whole.seen()[0] {
            least if least >= 0.0 => (SHARE_OF_VALUE * least).min(SHARE_OF_DEVIATION * deviation),
            _ => SHARE_OF_DEVIATION * deviation,
        };
        let mut finest = (span / FIXED_ONE).max(f64::MIN_POSITIVE.sqrt());
        if self.format.levels <= LEVELS_8 {
            let steps = self.output.grid(self.format, UNLIMITED, false).scale;
            finest = finest.max(SHARE_OF_STEP * quantile(steps.values(), 0.1));
        }
        move |y, is_seen| {
            let tolerance = SHARE_OF_VALUE * y.abs() + floor;
            finest.max(match is_seen {
                true => tolerance.min(LARGEST_SHARE_OF_DEVIATION * deviation),
                false => tolerance * UNSEEN_LENIENCY,
            })
        }
    }
}
