//! From weights to the conductances that the cells really have.
//!
//! Sums are counted in levels: a cell at the largest conductance, driven with 1, gives `top_level`.

use crate::hardware::{Hardware, Slicing};
use crate::noise::Stream;
use crate::settings::{Device, Mapping, NoiseModel};
use crate::sums::FixedMatrix;

/// Beyond so many deviations above 0, read noise never meets the floor there.
const FAR_FROM_ZERO: f64 = 5.0;

/// Conductances are held in steps of this share of their own error, which adds 0.5% to that.
const RESOLUTION: f64 = 0.35;
/// The same for the read noise's variances, as a share of their mean.
const VARIANCE_RESOLUTION: f64 = 0.02;

/// The cells that hold the same bits of every weight.
pub(crate) struct Slice {
    /// The level that each cell, or pair of cells, acts as.
    pub levels: FixedMatrix,
    /// The variance that each adds to a sum when it is driven with 1.
    pub read_variance: Option<FixedMatrix>,
}

/// `weights` go column by column.
pub(crate) fn program(
    hardware: Hardware,
    weights: &[i8],
    rows: usize,
    weight_bits: u8,
    key: u64,
) -> Vec<Slice> {
    let Slicing {
        slices,
        cell_bits,
        top_level,
    } = hardware.slicing(weight_bits);
    let (device, top) = (hardware.device, f64::from(top_level));
    let mut writer = Writer::new(device, key);
    let slice = |index: usize| {
        let level = |whole: i32| (whole >> (index as u32 * cell_bits)) & ((1 << cell_bits) - 1);
        let (mut levels, mut variances, mut squared_error) = (Vec::new(), Vec::new(), 0.0);
        let mut write = |whole: i32| {
            let (share, variance) = writer.write(f64::from(level(whole)) / top);
            squared_error += (share * top - f64::from(level(whole))).powi(2);
            [share * top, variance * top * top]
        };
        for weight in weights.iter().map(|&it| i32::from(it)) {
            let [level, variance] = match device.cell.mapping {
                Mapping::Offset => write(weight + (1 << (weight_bits - 1))),
                Mapping::Differential => {
                    let (plus, minus) = (write(weight.max(0)), write((-weight).max(0)));
                    [plus[0] - minus[0], plus[1] + minus[1]]
                }
            };
            levels.push(level as f32);
            variances.push(variance as f32);
        }
        let (count, drive_bits) = (weights.len() as f64, hardware.drive_bits());
        let tolerance = match (squared_error / count).sqrt() {
            error if error < 1e-9 => 1.0,
            error => (RESOLUTION * error).min(1.0),
        };
        let mean_variance = variances.iter().map(|&it| f64::from(it)).sum::<f64>() / count;
        Slice {
            levels: FixedMatrix::new(&levels, rows, tolerance, drive_bits, 1),
            read_variance: (mean_variance > 0.0).then(|| {
                FixedMatrix::new(
                    &variances,
                    rows,
                    VARIANCE_RESOLUTION * mean_variance,
                    drive_bits,
                    2,
                )
            }),
        }
    };
    (0..slices).map(slice).collect()
}

struct Writer<'a> {
    device: &'a Device,
    random: Stream,
    smallest: f64,
    log_age: f64,
    /// What makes up for drift.
    gain: f64,
}

impl<'a> Writer<'a> {
    fn new(device: &'a Device, key: u64) -> Self {
        let (drift, log_age) = (&device.drift, device.drift.log_age());
        let mean_fall = drift.nu * log_age - (drift.nu_sigma * log_age).powi(2) / 2.0;
        Self {
            device,
            random: Stream::new(key),
            smallest: device.cell.smallest_conductance(),
            log_age,
            gain: if drift.compensate {
                libm::exp(mean_fall.max(0.0))
            } else {
                1.0
            },
        }
    }

    /// Writes a share of the way from the smallest conductance to the largest. Returns the share
    /// that a read gives on average, and the variance of the conductance in a read.
    fn write(&mut self, share: f64) -> (f64, f64) {
        let Device { cell, drift, .. } = self.device;
        let span = 1.0 - self.smallest;
        let deviation = |sigma: f64, conductance: f64| match cell.noise {
            NoiseModel::Independent => sigma,
            NoiseModel::Proportional => sigma * conductance,
        };
        let mut conductance = self.smallest + share * span;
        let curve = cell
            .programming_curve
            .iter()
            .rfold(0.0, |sum, term| (sum + term) * conductance);
        let sigma = deviation(cell.programming_sigma, conductance) + curve;
        if sigma > 0.0 {
            conductance = (conductance + sigma * self.random.normal()).max(0.0);
        }
        if self.log_age > 0.0 {
            let nu = (drift.nu + drift.nu_sigma * self.random.normal()).max(0.0);
            conductance *= libm::exp(-nu * self.log_age);
        }
        if cell.stuck_off + cell.stuck_on > 0.0 {
            conductance = match self.random.uniform() {
                draw if draw < cell.stuck_off => self.smallest,
                draw if draw < cell.stuck_off + cell.stuck_on => 1.0,
                _ => conductance,
            };
        }
        let (mean, variance) = above_zero(conductance, deviation(cell.read_sigma, conductance));
        (
            (self.gain * mean - self.smallest) / span,
            self.gain * self.gain * variance,
        )
    }
}

/// The mean and variance of a normal value that is raised to 0 where it is below, as a conductance is.
fn above_zero(mean: f64, sigma: f64) -> (f64, f64) {
    if mean >= FAR_FROM_ZERO * sigma {
        return (mean, sigma * sigma);
    }
    let z = mean / sigma;
    let above = libm::erfc(-z / std::f64::consts::SQRT_2) / 2.0;
    let density = libm::exp(-z * z / 2.0) / std::f64::consts::TAU.sqrt();
    let first = mean * above + sigma * density;
    let second = (mean * mean + sigma * sigma) * above + mean * sigma * density;
    (first, second - first * first)
}
