//! Chooses the scales and offsets of a tensor in a given format.

use kiln_pim_model::graph::{Table, Tensor};

use super::calibrate::{Distribution, Statistics};
use super::format::{Format, LEVELS_8, LEVELS_16};
use super::network::Grid;
use super::program::{Arithmetic, Expression};
use super::sensitivity::Gains;
use super::sum::UNLIMITED;

/// A channel with fewer values than this that are not 0 says little of its own range.
const FEW_NONZERO: f64 = 16.0;
/// So does one with fewer values in all.
const FEW_VALUES: f64 = 4.0;
/// Where there are bits to spare, a tensor's range is this many times what the samples showed.
const TENSOR_HEADROOM: f64 = 4.0;
/// A channel's range is then up to this many times its own, within the tensor's.
const CHANNEL_HEADROOM: f64 = 32.0;
/// The same for a channel whose scale is folded into weights, beyond what suits those.
const WIDE_HEADROOM: f64 = 16.0;
/// Balancing a channel against its weights widens its range by at most this.
const MOST_WIDENING: f64 = 16.0;
/// The balance between the rounding of a channel and that of its weights: see [`equalise`].
const BALANCE: f64 = 0.25;
const COARSE_BALANCE: f64 = 1.0;
const WIDE_BALANCE: f64 = 2.0;
/// Where no weights are concerned, a little of it still gives quiet channels room.
const HEADROOM_BALANCE: f64 = 0.06;

type Range = [f64; 2];

pub(super) struct Ranges<'a> {
    pub tensor: &'a Tensor,
    pub statistics: &'a Statistics,
    pub gains: &'a Gains,
}

impl Ranges<'_> {
    /// The tensor stays within `limits`. With `clips` it does so only because the grid saturates
    /// there, which is how a Relu or a Clip costs nothing.
    pub(super) fn grid(&self, format: Format, limits: Range, clips: bool) -> Grid {
        let levels = f64::from(format.levels);
        let is_common = |limit: f64| !clips || limit == 0.0 || limit.is_infinite();
        let is_symmetric =
            format.is_symmetric && (format.is_uniform || limits.into_iter().all(is_common));
        let ranges = match format.is_uniform {
            true => vec![within(self.whole(format), limits)],
            false => self.channels(format, limits),
        };
        let place = |&[least, most]: &Range| {
            let centre = if is_symmetric {
                0.0
            } else {
                least.midpoint(most)
            };
            let scale = ((most - centre).max(centre - least) / levels)
                .max(1e-30)
                .max(centre.abs() * 1e-10);
            // Many activations lie at or near 0, so 0 is put on a step.
            let holds_zero = !clips && least < 0.0 && most > 0.0;
            (
                scale,
                if holds_zero {
                    (centre / scale).round() * scale
                } else {
                    centre
                },
            )
        };
        let (scales, offsets): (Vec<_>, Vec<_>) = ranges.iter().map(place).unzip();
        let dims = if format.is_uniform {
            &[]
        } else {
            self.tensor.channel_dims()
        };
        let mut grid = Grid {
            scale: Table::new(dims, scales),
            offset: Table::new(dims, offsets),
            range: [-format.levels, format.levels],
        };
        if clips && is_symmetric {
            grid.range = clipped_range(&grid, limits);
        }
        grid
    }

    /// One range for all channels.
    pub(super) fn whole(&self, format: Format) -> Range {
        let whole = &self.statistics.whole;
        let mut range = whole.best_range(2.0 * f64::from(format.levels.min(1 << 15)));
        if format.levels >= 1 << 14 || whole.count < FEW_VALUES {
            range = hull(
                range,
                widened(
                    whole.seen(),
                    TENSOR_HEADROOM * span(whole.seen()),
                    UNLIMITED,
                ),
            );
        }
        if span(range) == 0.0 {
            range = widened(
                range,
                2.0 * whole.largest().max(f64::from(whole.largest() == 0.0)),
                UNLIMITED,
            );
        }
        self.with_known(range)
    }

    /// A sum along rows may use a small and distant part of its uniform grid. This clamps the
    /// integers to that part and counts them from its end nearest 0, so that no multiplier's
    /// rounding is magnified.
    pub(super) fn focus(&self, integers: Expression, grid: &mut Grid) -> Expression {
        let (range, (scale, offset)) = (
            self.whole(Format::per_channel(LEVELS_16)),
            (grid.scale.values()[0], grid.offset.values()[0]),
        );
        let [least, most] = clipped_range(
            grid,
            widened(range, TENSOR_HEADROOM * span(range), UNLIMITED),
        );
        let pivot = ((-offset / scale).round() as i32).clamp(least, most);
        let ends = [least, most];
        if most.abs_diff(least) >= 1 << 30 {
            return integers;
        }
        (grid.offset, grid.range) = (
            Table::scalar(offset + f64::from(pivot) * scale),
            ends.map(|end| end - pivot),
        );
        integers
            .clamped(ends)
            .with(Arithmetic::Add, Table::scalar(-pivot))
    }

    /// The mean of each channel.
    pub(super) fn means(&self) -> Table<f64> {
        Table::new(
            self.tensor.channel_dims(),
            self.statistics
                .channels
                .iter()
                .map(Distribution::mean)
                .collect(),
        )
    }

    fn with_known(&self, range: Range) -> Range {
        self.tensor
            .reaches
            .map_or(range, |known| hull(range, known.map(f64::from)))
    }

    fn channels(&self, format: Format, limits: Range) -> Vec<Range> {
        let (channels, whole) = (
            &self.statistics.channels,
            within(self.whole(format), limits),
        );
        let own = |channel: &Distribution| {
            within(
                self.with_known(channel.best_range(2.0 * f64::from(format.levels))),
                limits,
            )
        };
        let ranges = Vec::from_iter(channels.iter().map(own));
        let widest =
            |(channel, &range): (&Distribution, &Range), factor: f64| match is_known(channel) {
                true => (factor * span(range)).min(span(whole)),
                false => span(whole),
            };
        let pairs = || channels.iter().zip(&ranges);
        let spans = if format.feeds_weights || format.levels <= LEVELS_8 {
            let most = Vec::from_iter(pairs().map(|it| widest(it, MOST_WIDENING)));
            // With bits to spare only the weights' rounding matters, and widening all channels
            // alike leaves that as it is.
            let (balance, headroom) = match (format.levels > LEVELS_8, format.feeds_weights) {
                (true, _) => (
                    WIDE_BALANCE,
                    (f64::from(format.levels) / 1024.0).clamp(1.0, WIDE_HEADROOM),
                ),
                (false, true) if format.has_coarse_weights => (COARSE_BALANCE, 1.0),
                (false, true) => (BALANCE, 1.0),
                (false, false) => (HEADROOM_BALANCE, 1.0),
            };
            // A channel that was quiet may be as surprising on new samples as some others were on these.
            let surprise = channels
                .iter()
                .map(Distribution::surprise)
                .fold(1.0, f64::max);
            let spans = equalise(&ranges, self.gains, &most, balance)
                .into_iter()
                .zip(pairs());
            spans
                .map(|(span, (channel, _))| {
                    headroom * span.max(widest((channel, &channel.seen()), surprise))
                })
                .collect::<Vec<_>>()
        } else {
            let seen =
                |channel: &Distribution| widest((channel, &channel.seen()), CHANNEL_HEADROOM);
            channels.iter().map(seen).collect()
        };
        let widen = |((channel, &range), wanted): ((&Distribution, &Range), f64)| match channel
            .count
            < FEW_VALUES
            || span(range).max(wanted) == 0.0
        {
            true => hull(range, whole),
            false if format.feeds_weights && format.levels > LEVELS_8 => {
                above_middle(range, wanted, limits)
            }
            false => widened(range, wanted, limits),
        };
        pairs().zip(spans).map(widen).collect()
    }
}

/// Whether the samples excited a channel enough to show its range.
fn is_known(channel: &Distribution) -> bool {
    channel.nonzero >= FEW_NONZERO.min(channel.count) && span(channel.seen()) > 0.0
}

/// The span that suits each channel and its weights together, up to `most`.
///
/// A channel's step is folded into the weights that read it, and an output's weights share one
/// step. A channel that matters little would thus be left with few levels for its weights. A
/// coarser step for it costs little, and the two errors are equal near the geometric mean of its
/// own importance and the greatest. That also gives headroom to channels that were quiet.
fn equalise(ranges: &[Range], gains: &Gains, most: &[f64], balance: f64) -> Vec<f64> {
    let gains = gains.through_weights.iter().zip(&gains.otherwise);
    let weights = Vec::from_iter(gains.map(|(a, b)| (a + b).sqrt()));
    let importance = |channel: usize| span(ranges[channel]) * weights[channel];
    let greatest = (0..ranges.len()).map(importance).fold(0.0, f64::max);
    let wanted = |channel: usize| {
        let balanced = (balance * greatest * importance(channel))
            .sqrt()
            .max(greatest * balance / 8.0)
            .max(importance(channel));
        // With no gain at all, the quotient is infinite or NaN, and `min` takes the bound.
        (balanced / weights[channel]).min(most[channel])
    };
    (0..ranges.len()).map(wanted).collect()
}

/// The integers of a grid with one meaning for each limit, as far as they lie within the limits.
pub(super) fn clipped_range(grid: &Grid, limits: Range) -> [i32; 2] {
    let (scale, offset) = (grid.scale.values()[0], grid.offset.values()[0]);
    limits.map(|limit| {
        (((limit - offset) / scale).round() as i32).clamp(grid.range[0], grid.range[1])
    })
}

fn span([least, most]: Range) -> f64 {
    most - least
}

fn hull(a: Range, b: Range) -> Range {
    [a[0].min(b[0]), a[1].max(b[1])]
}

pub(super) fn within(range: Range, [least, most]: Range) -> Range {
    range.map(|end| end.clamp(least, most))
}

/// `range` with at least the span `wanted`, as far as `limits` allow.
fn widened(range: Range, wanted: f64, limits: Range) -> Range {
    let wanted = wanted.max(span(range));
    let least = (range[0] - (wanted - span(range)) / 2.0).max(limits[0]);
    let most = (least + wanted).min(limits[1]);
    [least.min(most - wanted).max(limits[0]), most]
}

/// As [`widened`], with `range` just above the middle if there is room. Integers around 0 differ
/// in all their high bits, and an ADC's error in the drive of such a bit is as large as the values.
fn above_middle(range: Range, wanted: f64, limits: Range) -> Range {
    let middle = range[0] - span(range) / 4.0;
    let moved = [middle - wanted / 2.0, middle + wanted / 2.0];
    match wanted >= 4.0 * span(range) && within(moved, limits) == moved {
        true => moved,
        false => widened(range, wanted, limits),
    }
}
