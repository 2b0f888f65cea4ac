//! The median of repeated measurements, and how far they scatter.

use kiln_statistics::quantiles;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub p25: f64,
    pub p75: f64,
    pub max: f64,
    /// In the order that they were taken.
    pub samples: Vec<f64>,
}

impl Spread {
    pub fn of(samples: Vec<f64>) -> Self {
        let [min, p25, median, p75, max] = quantiles(&samples, [0.0, 0.25, 0.5, 0.75, 1.0]);
        Self {
            median,
            min,
            p25,
            p75,
            max,
            samples,
        }
    }
}
