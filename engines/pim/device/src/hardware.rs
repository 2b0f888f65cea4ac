//! What a device and a target make together: the converters, and what they cost.

use kiln_pim_machine::target::Target;

use crate::settings::{Device, Mapping};

#[derive(Clone, Copy)]
pub struct Hardware<'a> {
    pub device: &'a Device,
    pub target: &'a Target,
}

/// How a weight lies in cells.
#[derive(Clone, Copy)]
pub(crate) struct Slicing {
    pub slices: usize,
    pub cell_bits: u32,
    /// The level that has the largest conductance.
    pub top_level: u32,
}

impl Device {
    /// The target with this device's ADCs. Doing so twice changes nothing more.
    pub fn with_converters(&self, target: &Target) -> Target {
        let mut target = target.clone();
        let matrix = &mut target.chip.core_config.matrix_config;
        if let (Some(stated), Some(bits)) = (matrix.adc_resolution, self.adc.bits) {
            let before = matrix.adc_latency_cycle;
            let after = (u64::from(before) * u64::from(bits)).div_ceil(stated.into());
            matrix.adc_latency_cycle = after.min(i32::MAX as u64) as u32;
            let size = adc_size(bits, stated);
            matrix.power.adc_static_power *= size;
            matrix.power.adc_dynamic_power *=
                size * (f64::from(before.max(1)) / after.max(1) as f64);
        }
        matrix.adc_resolution = self.adc.bits.or(matrix.adc_resolution);
        target
    }

    /// The target that programs are timed on. A second array takes as much energy as the first.
    pub fn as_simulated(&self, target: &Target) -> Target {
        let mut target = self.with_converters(target);
        target.chip.core_config.matrix_config.power.xbar_read_power *= self.arrays();
        target
    }

    pub(crate) fn arrays(&self) -> f64 {
        match self.cell.mapping {
            Mapping::Offset => 1.0,
            Mapping::Differential => 2.0,
        }
    }
}

/// The area of a successive-approximation ADC, and the energy of a conversion, over those at
/// `reference` bits. Half is in logic, which grows with the bits, and half in capacitors, which
/// double with each.
pub(crate) fn adc_size(bits: u32, reference: u32) -> f64 {
    let logic = f64::from(bits) / f64::from(reference);
    logic.midpoint(libm::exp2(f64::from(bits) - f64::from(reference)))
}

impl Hardware<'_> {
    pub(crate) fn built_adc_bits(&self) -> Option<u32> {
        self.device.adc.bits.or(self.target.matrix().adc_resolution)
    }

    /// None if the converters lose nothing.
    pub fn adc_bits(&self) -> Option<u32> {
        self.built_adc_bits().filter(|_| !self.device.adc.lossless)
    }

    pub(crate) fn slicing(&self, weight_bits: u8) -> Slicing {
        let weight_bits = u32::from(weight_bits);
        let cell_bits = self.target.matrix().cell_precision.min(weight_bits);
        let slices = weight_bits.div_ceil(cell_bits) as usize;
        // A pair of cells holds the sign, so a whole magnitude can use all of a cell's range.
        let is_magnitude =
            slices == 1 && weight_bits > 1 && self.device.cell.mapping == Mapping::Differential;
        Slicing {
            slices,
            cell_bits,
            top_level: (1 << (cell_bits - u32::from(is_magnitude))) - 1,
        }
    }

    pub(crate) fn drive_bits(&self) -> u32 {
        self.target.matrix().dac_resolution
    }

    /// The least and the greatest sum of a column of so many rows, in levels.
    pub(crate) fn sum_limits(&self, weight_bits: u8, rows: usize) -> [f64; 2] {
        let top = f64::from(self.slicing(weight_bits).top_level);
        let most = rows as f64 * top * f64::from((1 << self.drive_bits()) - 1);
        match self.device.cell.mapping {
            Mapping::Offset => [0.0, most],
            Mapping::Differential => [-most, most],
        }
    }

    /// The bits that give an ADC a level for every sum of so many rows.
    pub(crate) fn bits_for(&self, weight_bits: u8, rows: usize) -> u32 {
        let [least, most] = self.sum_limits(weight_bits, rows);
        u64::BITS - ((most - least) as u64).leading_zeros()
    }

    /// The bits at which the converters lose nothing.
    pub fn lossless_bits(&self, weight_bits: u8) -> u32 {
        self.bits_for(weight_bits, self.target.crossbar_rows())
    }

    /// Whether an `mvmul` with weights of at most so many bits gives the exact product.
    pub fn is_exact(&self, weight_bits: u8) -> bool {
        self.device.has_exact_cells()
            && self
                .adc_bits()
                .is_none_or(|bits| bits >= self.lossless_bits(weight_bits))
    }
}

#[cfg(test)]
mod tests {
    use kiln_pim_machine::isa::Widths;

    use super::*;

    #[test]
    fn a_level_for_every_sum_takes_9_bits_with_2_bit_cells_and_15_with_8() {
        let (device, mut target) = (&Device::default(), Target::builtin("mesh64").unwrap());
        assert_eq!(
            Hardware {
                device,
                target: &target
            }
            .lossless_bits(8),
            15
        );
        target.chip.core_config.matrix_config.cell_precision = 2;
        assert_eq!(
            Hardware {
                device,
                target: &target
            }
            .lossless_bits(8),
            9
        );
        assert!(
            !Hardware {
                device,
                target: &target
            }
            .is_exact(8)
        );
        target.chip.core_config.matrix_config.adc_resolution = None;
        assert!(
            Hardware {
                device,
                target: &target
            }
            .is_exact(8)
        );
    }

    #[test]
    fn more_bits_take_longer_and_more_energy_and_a_second_array_doubles_its_own() {
        let (mut device, mut base) = (Device::default(), Target::builtin("mesh64").unwrap());
        let power = &mut base.chip.core_config.matrix_config.power;
        (
            power.sample_hold_dynamic_power,
            power.shift_adder_dynamic_power,
            power.output_buffer_dynamic_power,
        ) = (0.0, 0.0, 0.0);
        assert_eq!(device.as_simulated(&base), base);
        device.adc.bits = Some(12);
        device.cell.mapping = Mapping::Differential;
        let changed = device.as_simulated(&base);
        let ratios = [0, 1, 2].map(|part| changed.drive_pj()[part] / base.drive_pj()[part]);
        assert!(
            ratios[..2] == [1.0, 2.0] && (ratios[2] - 8.75).abs() < 1e-9,
            "{ratios:?}"
        );
        let time = |target: &Target| target.mvmul_ns(1, 8, Widths::new(8, 32));
        assert!((time(&changed) / time(&base) - 1.5).abs() < 0.01);
        assert_eq!(device.as_simulated(&device.with_converters(&base)), changed);
    }
}
