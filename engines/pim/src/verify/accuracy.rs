//! Whether an output follows the float model's.
//!
//! A cosine is blind to an offset and to a channel that is smaller than its neighbours. So the
//! error is measured against how much the true values vary: in the output as a whole, from one
//! sample to the next, and in each channel. Nothing says which axis holds the channels, so each
//! index of each axis is taken for one.

use std::cmp::Ordering;

use kiln_statistics::quantile;
use serde::Serialize;

use super::spread::Spread;
use crate::masked::{has_masked, is_visible};

/// The chance that luck in the samples fails a part whose error is within the limit. The channels
/// share it, so that an output is not failed for having many.
const CHANCE: f64 = 0.05;
/// Fewer samples than this say nothing of how an output follows its input.
pub(crate) const FEWEST_SAMPLES: usize = 3;
/// Real samples are not independent, and this many may be nearly copies of each other. They are
/// taken for that if their values differ by less than `NEAR_COPIES` of their size.
pub(crate) const HANDFUL: usize = 5;
const NEAR_COPIES: f64 = 1e-3;
/// A spread with fewer degrees of freedom than this proves nothing, unless that is all that a
/// handful of distinct samples can give.
const LEAST_FREEDOM: f64 = 5.0;
/// Samples whose spread is under this share of the calibration's barely cover the output's range.
const BARELY: f64 = 0.25;
/// The spread of a bounded function's values is taken as at least this share of its range.
const NATURAL_SHARE: f64 = 0.03;
/// This many channels are class scores or features. Those are read against each other, and some
/// are always too quiet to matter, so the worst quarter of them fail nothing.
const WIDE: usize = 100;

/// Some of an output's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// All of them, against how each changes from sample to sample.
    Changes,
    /// Those that are not masked.
    Visible,
    Channel {
        axis: usize,
        index: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub part: Part,
    pub spread: Spread,
    /// The error over the spread, as far as the samples prove it and it counts.
    pub proven: f64,
    /// False for the worst quarter of a wide axis.
    pub counts: bool,
}

/// Errors over spreads, as measured. They are null where nothing varies.
#[derive(Clone, Debug, Serialize)]
pub struct OutputAccuracy {
    pub name: String,
    /// What the whole output was judged against, in its own units.
    pub spread: Option<f64>,
    /// Against how much the output changes from sample to sample, or its unmasked values vary.
    pub error: Option<f64>,
    pub median_channel_error: Option<f64>,
    pub worst_channel_error: Option<f64>,
}

/// An array as it was found and as it should be, with a row for each sample.
#[derive(Clone, Copy)]
pub(crate) struct Comparison<'a> {
    pub dims: &'a [usize],
    pub found: &'a [Vec<f32>],
    pub truth: &'a [Vec<f32>],
    pub scale: Scale<'a>,
}

/// What else is known of an array's scale. Either may be empty. They can only widen a spread.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scale<'a> {
    /// Its true values on the calibration samples.
    pub calibrated: &'a [Vec<f32>],
    /// The range to which a bounded function keeps each element, or 0.
    pub natural: &'a [f32],
}

impl Comparison<'_> {
    /// One for each part that can be judged.
    pub(crate) fn findings(self) -> Vec<Finding> {
        let axes = (0..self.dims.len()).filter(|&axis| self.dims[axis] > 1);
        let chance = CHANCE / axes.clone().map(|axis| self.dims[axis]).sum::<usize>() as f64;
        let overall = [Part::Whole, Part::Changes].map(|part| self.judge(part, CHANCE));
        let channels = axes.flat_map(|axis| self.judge_channels(axis, chance));
        let visible = has_masked(self.truth).then(|| self.judge(Part::Visible, CHANCE));
        overall
            .into_iter()
            .chain(visible)
            .flatten()
            .chain(channels)
            .collect()
    }

    fn judge_channels(self, axis: usize, chance: f64) -> Vec<Finding> {
        let count = self.dims[axis];
        let judge = |index| self.judge(Part::Channel { axis, index }, chance);
        let mut findings: Vec<_> = (0..count).filter_map(judge).collect();
        if count >= WIDE {
            let rank = |it: &Finding| (it.proven, it.spread.ratio());
            findings.sort_by(|a, b| rank(b).partial_cmp(&rank(a)).unwrap_or(Ordering::Equal));
            for finding in findings.iter_mut().take(count / 4) {
                (finding.proven, finding.counts) = (0.0, false);
            }
        }
        findings
    }

    fn judge(self, part: Part, chance: f64) -> Option<Finding> {
        let mut spread = self.spread(part);
        let floor = self.floor(part, spread.deviation);
        let mut proven = if spread.varies() && spread.freedom >= LEAST_FREEDOM {
            spread.proven_ratio(chance)
        } else if part == Part::Whole {
            // It has only its size to be judged by.
            spread.deviation = spread.mean.hypot(spread.deviation);
            spread.varies().then(|| spread.ratio())?
        } else if self.is_distinct_handful(spread) {
            spread.proven_ratio(chance)
        } else {
            spread.varies().then_some(0.0)?
        };
        if floor > spread.deviation {
            spread.deviation = floor;
            proven = proven.min(spread.ratio());
        }
        Some(Finding {
            part,
            spread,
            proven,
            counts: true,
        })
    }

    fn is_distinct_handful(self, spread: Spread) -> bool {
        (FEWEST_SAMPLES..=HANDFUL).contains(&self.truth.len())
            && spread.deviation > NEAR_COPIES * spread.mean.abs()
    }

    /// The least that a part's spread is taken to be, when the samples show `deviation`.
    fn floor(self, part: Part, deviation: f64) -> f64 {
        let Scale {
            calibrated,
            natural,
        } = self.scale;
        // The narrowest, so that a wide element does not excuse its neighbours.
        let ranges = self
            .elements(part)
            .map(|at| *natural.get(at).unwrap_or(&0.0));
        let natural = NATURAL_SHARE * f64::from(ranges.reduce(f32::min).unwrap_or(0.0));
        if calibrated.is_empty() {
            return natural;
        }
        let calibration = Comparison {
            found: calibrated,
            truth: calibrated,
            ..self
        };
        match calibration.spread(part).deviation {
            usual if deviation < BARELY * usual => usual.max(natural),
            _ => natural,
        }
    }

    pub(crate) fn spread(self, part: Part) -> Spread {
        if part == Part::Visible {
            let found = self.found.iter().flatten().copied();
            let pairs = found.zip(self.truth.iter().flatten().copied());
            return Spread::of(pairs.filter(|&(_, truth)| is_visible(truth)));
        }
        let all = self.over(self.elements(part));
        if part != Part::Changes {
            return all;
        }
        let elements: usize = self.dims.iter().product();
        let variance = |element| self.over(element..element + 1).deviation.powi(2);
        let total: f64 = (0..elements).map(variance).sum();
        Spread {
            deviation: (total / elements as f64).sqrt(),
            // The elements may all move together, so only the samples count.
            freedom: (self.truth.len() - 1) as f64,
            ..all
        }
    }

    fn elements(self, part: Part) -> impl Iterator<Item = usize> + Clone {
        let elements: usize = self.dims.iter().product();
        let (first, run, stride) = match part {
            Part::Whole | Part::Changes | Part::Visible => (0, elements, elements),
            Part::Channel { axis, index } => {
                let run: usize = self.dims[axis + 1..].iter().product();
                (index * run, run, run * self.dims[axis])
            }
        };
        let starts = (first..elements).step_by(stride);
        starts.flat_map(move |start| start..start + run)
    }

    fn over(self, elements: impl Iterator<Item = usize> + Clone) -> Spread {
        let rows = self.found.iter().zip(self.truth);
        Spread::of(rows.flat_map(move |(found, truth)| {
            (elements.clone()).map(move |at| (found[at], truth[at]))
        }))
    }
}

pub(crate) fn worst(findings: impl IntoIterator<Item = Finding>) -> Option<Finding> {
    (findings.into_iter()).max_by(|a, b| a.proven.total_cmp(&b.proven))
}

/// Whether the samples leave it open that the error is over `limit`: they are too few to show it,
/// or it measures above the limit. Among many channels some always do, so those count only
/// where a handful of samples could not have proven a lost one.
pub(crate) fn leave_open(findings: &[Finding], samples: usize, limit: f64) -> bool {
    let counted = |it: &&Finding| match it.part {
        Part::Channel { .. } => it.counts && samples <= HANDFUL,
        Part::Whole | Part::Changes | Part::Visible => true,
    };
    samples < FEWEST_SAMPLES
        || (findings.iter().filter(counted)).any(|it| it.spread.ratio() > limit)
}

impl OutputAccuracy {
    pub fn new(name: &str, findings: &[Finding]) -> Self {
        let channels = findings
            .iter()
            .filter(|it| matches!(it.part, Part::Channel { .. }));
        let channels: Vec<f64> = channels.map(|it| it.spread.ratio()).collect();
        let error_at = |share| (!channels.is_empty()).then(|| quantile(&channels, share));
        let whole = findings.iter().find(|it| it.part == Part::Whole);
        let of = |part| findings.iter().find(|it| it.part == part);
        let changes = of(Part::Visible).or(of(Part::Changes));
        Self {
            name: name.to_owned(),
            spread: whole.map(|it| it.spread.deviation),
            error: changes.map(|it| it.spread.ratio()),
            median_channel_error: error_at(0.5),
            worst_channel_error: error_at(1.0),
        }
    }
}

#[cfg(test)]
mod tests;
