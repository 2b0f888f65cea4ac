//! The keys of a device file. Conductances are shares of the largest one.

use serde::{Deserialize, Serialize};

use crate::area::AreaTable;

/// By default the cells have no errors, and the converters are the target's.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Device {
    /// A built-in device that supplies the keys which a file leaves out.
    #[serde(skip_serializing)]
    pub(crate) base: Option<String>,
    pub seed: u32,
    /// Whether each column's mean error on the calibration samples is subtracted.
    pub correct_bias: bool,
    pub cell: Cell,
    pub drift: Drift,
    pub adc: Adc,
    pub area: AreaTable,
}

impl Default for Device {
    fn default() -> Self {
        Self {
            base: None,
            seed: 1,
            correct_bias: true,
            cell: Cell::default(),
            drift: Drift::default(),
            adc: Adc::default(),
            area: AreaTable::default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cell {
    pub mapping: Mapping,
    /// The largest conductance over the smallest. None is infinite.
    pub on_off_ratio: Option<f64>,
    /// Drawn once for each physical cell.
    pub programming_sigma: f64,
    /// Adds `c[0] * g + c[1] * g^2 + ...` to the programming error's deviation at conductance `g`.
    pub programming_curve: Vec<f64>,
    /// Drawn for each cell in each drive.
    pub read_sigma: f64,
    pub noise: NoiseModel,
    /// The shares of cells that have the smallest, or the largest, conductance whatever is written.
    pub stuck_off: f64,
    pub stuck_on: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mapping {
    /// One cell for each slice of a weight, with zero in the middle of the weights' range.
    #[default]
    Offset,
    /// Two cells for each slice, whose currents are subtracted before the ADC.
    Differential,
}

/// What the two sigmas are shares of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoiseModel {
    /// The largest conductance.
    #[default]
    Independent,
    /// The cell's own.
    Proportional,
}

/// A conductance falls by `((age_s + t0_s) / t0_s) ^ -nu`, where each cell has its own `nu`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Drift {
    pub age_s: Option<f64>,
    pub t0_s: f64,
    pub nu: f64,
    pub nu_sigma: f64,
    /// Whether a gain makes up for the mean fall.
    pub compensate: bool,
}

impl Default for Drift {
    fn default() -> Self {
        Self {
            age_s: None,
            t0_s: 20.0,
            nu: 0.0,
            nu_sigma: 0.0,
            compensate: true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adc {
    /// In place of the target's `adc_resolution`.
    pub bits: Option<u32>,
    /// Calibrated if unset.
    pub range: Option<AdcRange>,
    /// Leaves the converters' errors out, whatever their bits.
    pub lossless: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AdcRange {
    /// Set for each group, slice and drive, from the sums that the calibration samples give.
    #[default]
    Calibrated,
    /// Covers the largest sum that a column could give.
    Max,
    /// One level is the smallest difference of two sums, so it is exact until it clips.
    Granular,
}

impl Device {
    /// Whether the seed matters.
    pub fn is_random(&self) -> bool {
        let Self { cell, drift, .. } = self;
        let sizes = [
            cell.programming_sigma,
            cell.read_sigma,
            cell.stuck_off,
            cell.stuck_on,
            drift.nu_sigma * drift.log_age(),
        ];
        sizes
            .iter()
            .chain(&cell.programming_curve)
            .any(|&size| size != 0.0)
    }

    /// Whether every cell has just the conductance that was meant.
    pub(crate) fn has_exact_cells(&self) -> bool {
        !self.is_random() && (self.drift.compensate || self.drift.nu * self.drift.log_age() == 0.0)
    }
}

impl Cell {
    pub(crate) fn smallest_conductance(&self) -> f64 {
        self.on_off_ratio.map_or(0.0, f64::recip)
    }
}

impl Drift {
    pub(crate) fn log_age(&self) -> f64 {
        libm::log1p(self.age_s.unwrap_or(0.0) / self.t0_s)
    }
}
