//! Whether an output follows the float model's.
//!
//! A cosine is blind to an offset and to a channel that is smaller than its neighbours. So the
//! error is measured against how much the true values vary: in the output as a whole, from one
//! sample to the next, and in each channel. Nothing says which axis holds the channels, so each
//! index of each axis is taken for one.

use serde::Serialize;

use super::spread::Spread;

/// The chance that luck in the samples fails a part whose error is within the limit. The channels
/// share it, so that an output is not failed for having many.
const CHANCE: f64 = 0.05;
/// Real samples are not independent, and a handful may be nearly copies of each other. A spread
/// with fewer degrees of freedom than this proves nothing.
const LEAST_FREEDOM: f64 = 5.0;
/// This many channels are class scores or features. Those are read against each other, and some
/// are always too quiet to matter, so the worst quarter of them fail nothing.
const WIDE: usize = 100;

/// Some of an output's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// All of them, against how each changes from sample to sample.
    Changes,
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
}

/// Errors over spreads, as measured. They are null where nothing varies.
#[derive(Clone, Debug, Serialize)]
pub struct OutputAccuracy {
    pub name: String,
    /// Against how much the output changes from sample to sample.
    pub error: Option<f64>,
    pub median_channel_error: Option<f64>,
    pub worst_channel_error: Option<f64>,
}

/// An array as it was found and as it should be, with a row for each sample.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub dims: &'a [usize],
    pub found: &'a [Vec<f32>],
    pub truth: &'a [Vec<f32>],
}

impl Comparison<'_> {
    /// One for each part that can be judged.
    pub fn findings(self) -> Vec<Finding> {
        let axes = (0..self.dims.len()).filter(|&axis| self.dims[axis] > 1);
        let chance = CHANCE / axes.clone().map(|axis| self.dims[axis]).sum::<usize>() as f64;
        let overall = [Part::Whole, Part::Changes].map(|part| self.judge(part, CHANCE));
        let channels = axes.flat_map(|axis| self.judge_channels(axis, chance));
        overall.into_iter().flatten().chain(channels).collect()
    }

    fn judge_channels(self, axis: usize, chance: f64) -> Vec<Finding> {
        let count = self.dims[axis];
        let judge = |index| self.judge(Part::Channel { axis, index }, chance);
        let mut findings: Vec<_> = (0..count).filter_map(judge).collect();
        if count >= WIDE {
            findings.sort_by(|a, b| b.proven.total_cmp(&a.proven));
            for finding in findings.iter_mut().take(count / 4) {
                finding.proven = 0.0;
            }
        }
        findings
    }

    fn judge(self, part: Part, chance: f64) -> Option<Finding> {
        let mut spread = self.spread(part);
        let proven = if spread.varies() && spread.freedom >= LEAST_FREEDOM {
            spread.proven_ratio(chance)
        } else if part == Part::Whole {
            // It has only its size to be judged by.
            spread.deviation = spread.mean.hypot(spread.deviation);
            spread.varies().then(|| spread.ratio())?
        } else {
            spread.varies().then_some(0.0)?
        };
        Some(Finding {
            part,
            spread,
            proven,
        })
    }

    pub fn spread(self, part: Part) -> Spread {
        let elements: usize = self.dims.iter().product();
        match part {
            Part::Whole => self.over(0..elements),
            Part::Channel { axis, index } => {
                let run: usize = self.dims[axis + 1..].iter().product();
                let starts = (index * run..elements).step_by(run * self.dims[axis]);
                self.over(starts.flat_map(move |start| start..start + run))
            }
            Part::Changes => {
                let variance = |element| self.over(element..element + 1).deviation.powi(2);
                let total: f64 = (0..elements).map(variance).sum();
                Spread {
                    deviation: (total / elements as f64).sqrt(),
                    // The elements may all move together, so only the samples count.
                    freedom: (self.truth.len() - 1) as f64,
                    ..self.over(0..elements)
                }
            }
        }
    }

    fn over(self, elements: impl Iterator<Item = usize> + Clone) -> Spread {
        let rows = self.found.iter().zip(self.truth);
        Spread::of(rows.flat_map(move |(found, truth)| {
            (elements.clone()).map(move |at| (found[at], truth[at]))
        }))
    }
}

pub fn worst(findings: impl IntoIterator<Item = Finding>) -> Option<Finding> {
    (findings.into_iter()).max_by(|a, b| a.proven.total_cmp(&b.proven))
}

impl OutputAccuracy {
    pub fn new(name: &str, findings: &[Finding]) -> Self {
        let channels = findings
            .iter()
            .filter(|it| matches!(it.part, Part::Channel { .. }));
        let mut channels: Vec<f64> = channels.map(|it| it.spread.ratio()).collect();
        channels.sort_by(f64::total_cmp);
        let changes = findings.iter().find(|it| it.part == Part::Changes);
        Self {
            name: name.to_owned(),
            error: changes.map(|it| it.spread.ratio()),
            median_channel_error: channels.get(channels.len() / 2).copied(),
            worst_channel_error: channels.last().copied(),
        }
    }
}

#[cfg(test)]
mod tests;
