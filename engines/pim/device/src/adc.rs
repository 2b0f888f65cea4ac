//! An ADC's levels, and the ways to place them.

use crate::hardware::Hardware;
use crate::settings::{AdcRange, Mapping};

const BINS: usize = 256;
/// The shares of the sums that a calibrated range may leave out at each end.
const TAILS: [f64; 8] = [0.0, 1e-4, 1e-3, 4e-3, 0.015, 0.05, 0.12, 0.25];
/// A range from one input vector is widened by this many times itself at each end. It falls with
/// the root of their number.
const MARGIN: f64 = 1.0;
/// Many columns clip together and in the same direction, so that counts for more than rounding.
const CLIPPING_WEIGHT: f64 = 4.0;

/// The levels are `low + step * code`, for each code up to `last`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Levels {
    pub low: f32,
    pub step: f32,
    pub last: f32,
}

impl Levels {
    fn new(low: f64, step: f64, last: f64) -> Self {
        Self {
            low: low as f32,
            step: step as f32,
            last: last as f32,
        }
    }
}

/// The converters of one array.
#[derive(Clone, Copy)]
pub(crate) struct Converter {
    bits: u32,
    /// The least and the greatest sum of a column of exact cells.
    limits: [f64; 2],
    is_signed: bool,
}

impl Converter {
    /// None if the converters lose nothing.
    pub(crate) fn new(hardware: Hardware, weight_bits: u8, rows: usize) -> Option<Self> {
        let is_enough = |bits| {
            hardware.device.has_exact_cells() && bits >= hardware.bits_for(weight_bits, rows)
        };
        Some(Self {
            bits: hardware.adc_bits().filter(|&bits| !is_enough(bits))?,
            limits: hardware.sum_limits(weight_bits, rows),
            is_signed: hardware.device.cell.mapping == Mapping::Differential,
        })
    }

    fn last_code(self) -> f64 {
        ((1_u64 << self.bits) - 1) as f64
    }

    /// A calibrated range starts as the widest.
    pub(crate) fn fixed(self, range: AdcRange) -> Levels {
        // A signed converter has a level at 0, and as many on either side.
        let last = self.last_code() - f64::from(self.is_signed && self.bits > 1);
        let [least, most] = self.limits;
        let (low, step) = match (range, self.is_signed) {
            (AdcRange::Granular, true) => (-last / 2.0, 1.0),
            (AdcRange::Granular, false) => (0.0, 1.0),
            (_, true) => (least, (most - least) / last),
            // A step that is a power of two keeps the levels on whole sums.
            (_, false) => (
                0.0,
                (most as u64 + 1).next_power_of_two() as f64 / (last + 1.0),
            ),
        };
        Levels::new(low, step, last)
    }

    /// The levels with the least squared error on `sums`, which came from so many input `vectors`.
    /// The fewer those are, the more room is left for others. `spacing` is that of the possible
    /// sums, if they lie on a grid.
    pub(crate) fn calibrated(self, sums: &[f32], vectors: usize, spacing: Option<f64>) -> Levels {
        let histogram = Histogram::new(sums);
        // Beside coarse steps, a little clipping matters less. Fine ones can spare more room.
        let care = match self.bits {
            ..=8 => (f64::from(self.bits) / 8.0).powi(3),
            _ => 2.0,
        };
        let (last, room) = (self.last_code(), care * MARGIN / (vectors as f64).sqrt());
        let error = |[low, high]: [f64; 2]| {
            let step = (high - low) / last;
            let rounding = if Some(step) <= spacing {
                0.0
            } else {
                step * step / 12.0
            };
            CLIPPING_WEIGHT * histogram.clipping(low, high) + rounding
        };
        let lows = TAILS.map(|tail| histogram.quantile(tail)[0]);
        let highs = TAILS.map(|tail| histogram.quantile(1.0 - tail)[1]);
        let ranges = lows
            .into_iter()
            .flat_map(|low| highs.map(|high| [low, high]));
        let rated = ranges.map(|range| (error(range), range));
        let [low, high] = rated
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(self.limits, |it| it.1);

        // Levels that are as close as the sums lose nothing, which is worth a narrower margin.
        let exact_step = spacing.filter(|spacing| high - low <= last * spacing);
        let seen_middle = low.midpoint(high);
        let margin = room * (high - low).max(self.limits[1] / 16.0);
        let low = (low - margin).max(self.limits[0].min(low));
        let high = (high + margin).min(self.limits[1].max(high));
        let step = exact_step.unwrap_or(((high - low) / last).max(1e-6));
        let middle = if exact_step.is_some() {
            seen_middle
        } else {
            low.midpoint(high)
        };
        let start = (middle - step * last / 2.0).max(self.limits[0].min(low));
        // Levels lie on multiples of the step, so that a sum of 0 is exact.
        let start = if last > 1.0 {
            (start / step).round() * step
        } else {
            start
        };
        Levels::new(start, step, last)
    }
}

struct Histogram {
    least: f64,
    width: f64,
    /// Of all sums.
    shares: [f64; BINS],
}

impl Histogram {
    fn new(sums: &[f32]) -> Self {
        let ends = |[least, most]: [f32; 2], &sum: &f32| [least.min(sum), most.max(sum)];
        let [least, most] = sums.iter().fold([f32::MAX, f32::MIN], ends);
        let width = ((most - least) / BINS as f32).max(1e-6);
        let mut counts = [0_u32; BINS];
        for sum in sums {
            counts[(((sum - least) / width) as usize).min(BINS - 1)] += 1;
        }
        Self {
            least: least.into(),
            width: width.into(),
            shares: counts.map(|it| f64::from(it) / sums.len() as f64),
        }
    }

    /// The ends of the bin that holds it.
    fn quantile(&self, share: f64) -> [f64; 2] {
        let mut below = 0.0;
        let bin = self.shares.iter().position(|own| {
            below += own;
            below >= share - 1e-9
        });
        let bin = bin.unwrap_or(BINS - 1) as f64;
        [bin, bin + 1.0].map(|edge| self.least + edge * self.width)
    }

    /// The mean squared error of clipping to a range.
    fn clipping(&self, low: f64, high: f64) -> f64 {
        let error = |(bin, share): (usize, &f64)| {
            let sum = self.least + (bin as f64 + 0.5) * self.width;
            share * (low - sum).max(sum - high).max(0.0).powi(2)
        };
        self.shares.iter().enumerate().map(error).sum()
    }
}
