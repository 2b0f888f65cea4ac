//! How near a back end's outputs are to a reference.

use std::fmt::Display;
use std::path::Path;

use kiln_pim_machine::samples::Sample;
use serde::Serialize;

use super::{Outputs, bad_input};
use crate::{Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Agreement {
    pub samples: usize,
    /// The length of the difference over that of the reference, in the worst output.
    pub relative_error: f64,
    pub worst_output: String,
    /// The one in which that output differs most.
    pub worst_sample: usize,
    pub max_absolute_error: f64,
    /// The samples whose first output has its largest value in the same place.
    pub same_top_1: usize,
}

impl Agreement {
    /// Messages call the reference `name`.
    pub fn of(outputs: &Outputs, reference: &Path, name: &str) -> Result<Self> {
        let found = outputs.read_like(&outputs.file).map_err(|problem| {
            Error::Engine(format!(
                "the answer is wrong: in the model's outputs, {problem}"
            ))
        })?;
        let refuse = |problem: &dyn Display| bad_input(format!("{name}: {problem}"));
        let expected = outputs
            .read_like(reference)
            .map_err(|error| refuse(&error))?;
        if found.len() != expected.len() {
            let (rows, samples) = (expected.len(), found.len());
            return Err(refuse(&format!(
                "it has outputs for {rows} samples, but there are {samples}; give one for each"
            )));
        }
        let mut agreement = Self {
            samples: found.len(),
            ..Self::default()
        };
        let samples = || found.iter().zip(&expected);
        let agree = |(found, expected): &(&Sample, &Sample)| top(&found[0]) == top(&expected[0]);
        agreement.same_top_1 = samples().filter(agree).count();
        for (index, port) in outputs.ports.iter().enumerate() {
            let mut lengths = Vec::new();
            for (found, expected) in samples() {
                let pairs = found[index].iter().zip(&expected[index]);
                let gaps = pairs.map(|(&a, &b)| (f64::from(a) - f64::from(b)).abs());
                agreement.max_absolute_error =
                    gaps.clone().fold(agreement.max_absolute_error, f64::max);
                let size = length(expected[index].iter().copied().map(f64::from));
                lengths.push((length(gaps), size));
            }
            let elements = port.shape.iter().product::<usize>() as f64;
            let spread = outputs.spreads.get(&port.name).unwrap_or(&0.0);
            let (error, sample) = pooled(&lengths, spread * elements.sqrt());
            if error >= agreement.relative_error {
                (agreement.relative_error, agreement.worst_sample) = (error, sample);
                agreement.worst_output.clone_from(&port.name);
            }
        }
        Ok(agreement)
    }
}

/// One output's error, and the sample that adds most to it. Each sample gives the length of its
/// difference and of its reference, and the typical reference counts as at least `least` long.
///
/// A sample's own length may be near 0, so the samples are pooled. Many right ones would then hide
/// a wrong one, so each is also measured against the longest reference.
fn pooled(samples: &[(f64, f64)], least: f64) -> (f64, usize) {
    let least = least.max(f32::MIN_POSITIVE.into());
    let gaps = samples.iter().map(|&(gap, _)| gap);
    let sizes = samples.iter().map(|&(_, size)| size);
    let together =
        length(gaps.clone()) / length(sizes.clone()).max(least * (samples.len() as f64).sqrt());
    let worst = gaps.enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
    let (sample, gap) = worst.unwrap_or_default();
    (together.max(gap / sizes.fold(least, f64::max)), sample)
}

fn length(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

fn top(values: &[f32]) -> Option<usize> {
    (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b]))
}
