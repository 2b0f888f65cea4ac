//! How near a back end's outputs are to a reference.

use std::path::Path;

use serde::Serialize;

use super::{Outputs, bad_input};
use crate::{Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Agreement {
    pub samples: usize,
    /// The length of the difference over that of the reference, for the worst output and sample.
    pub relative_error: f64,
    pub worst_output: String,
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
        let refuse = |problem| bad_input(format!("{name}: {problem}"));
        let expected = outputs.read_like(reference).map_err(refuse)?;
        if found.len() != expected.len() {
            let (rows, samples) = (expected.len(), found.len());
            return Err(refuse(format!(
                "it has outputs for {rows} samples, but there are {samples}; give one for each"
            )));
        }
        let mut agreement = Self {
            samples: found.len(),
            ..Self::default()
        };
        for (sample, (found, expected)) in found.iter().zip(&expected).enumerate() {
            agreement.same_top_1 += usize::from(top(&found[0]) == top(&expected[0]));
            for ((found, expected), port) in found.iter().zip(expected).zip(&outputs.ports) {
                let pairs = found.iter().zip(expected);
                let gaps = pairs.map(|(&a, &b)| (f64::from(a) - f64::from(b)).abs());
                agreement.max_absolute_error =
                    gaps.clone().fold(agreement.max_absolute_error, f64::max);
                let scale = length(expected.iter().copied().map(f64::from));
                let error = length(gaps) / scale.max(f32::MIN_POSITIVE.into());
                if error >= agreement.relative_error {
                    (agreement.relative_error, agreement.worst_sample) = (error, sample);
                    agreement.worst_output.clone_from(&port.name);
                }
            }
        }
        Ok(agreement)
    }
}

fn length(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

fn top(values: &[f32]) -> Option<usize> {
    (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b]))
}
