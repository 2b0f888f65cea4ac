//! A chip's area, from the area of each kind of part.

use serde::{Deserialize, Serialize};

use crate::hardware::{Hardware, adc_size};

/// The bits of the ADC that [`AreaTable::adc_um2`] is for.
const TABLE_ADC_BITS: u32 = 8;

/// In square micrometres. The defaults are for 32 nm, and `docs/pim-cost.md` cites them.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AreaTable {
    pub cell_um2: f64,
    /// Added for each bit of a cell.
    pub cell_bit_um2: f64,
    /// Of 1 bit. It doubles with each further one.
    pub dac_um2: f64,
    /// Of 8 bits.
    pub adc_um2: f64,
    /// One for each column.
    pub sample_hold_um2: f64,
    /// One for each ADC.
    pub shift_adder_um2: f64,
    pub vector_lane_um2: f64,
    pub memory_kib_um2: f64,
    /// One of each for each core.
    pub control_um2: f64,
    pub router_um2: f64,
}

impl Default for AreaTable {
    fn default() -> Self {
        Self {
            cell_um2: 0.001_526,
            cell_bit_um2: 0.0,
            dac_um2: 0.167,
            adc_um2: 1200.0,
            sample_hold_um2: 0.039,
            shift_adder_um2: 60.0,
            vector_lane_um2: 4032.0,
            memory_kib_um2: 1344.0,
            control_um2: 3263.0,
            router_um2: 37_750.0,
        }
    }
}

/// Of the whole chip, used or not, in square millimetres.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Area {
    pub array: f64,
    pub dac: f64,
    /// With the sample-and-hold circuits and the shift adders.
    pub adc: f64,
    pub vector: f64,
    pub local_memory: f64,
    /// 0 if the target states no size, since it is then taken to be off the chip.
    pub global_memory: f64,
    pub noc: f64,
    pub control: f64,
}

impl Area {
    pub fn total(&self) -> f64 {
        self.array
            + self.dac
            + self.adc
            + self.vector
            + self.local_memory
            + self.global_memory
            + self.noc
            + self.control
    }
}

impl Hardware<'_> {
    /// Converters of no stated resolution count as large enough to lose nothing.
    pub fn area(&self) -> Area {
        let (target, table) = (self.target, &self.device.area);
        let (matrix, cores) = (target.matrix(), target.cores() as f64);
        let [rows, columns] = matrix.xbar_size.map(f64::from);
        let on_cores = |um2: f64| cores * um2 / 1e6;
        let on_crossbars = |um2: f64| on_cores(f64::from(matrix.xbar_array_count) * um2);
        let memory = |bytes: u64| bytes as f64 / 1024.0 * table.memory_kib_um2;
        let cell = table.cell_um2 + f64::from(matrix.cell_precision) * table.cell_bit_um2;
        let adc_bits = self
            .built_adc_bits()
            .unwrap_or_else(|| self.lossless_bits(8));
        let adc = table.adc_um2 * adc_size(adc_bits, TABLE_ADC_BITS) + table.shift_adder_um2;
        let dac = table.dac_um2 * f64::from(1 << (matrix.dac_resolution - 1));
        Area {
            array: on_crossbars(self.device.arrays() * rows * columns * cell),
            dac: on_crossbars(f64::from(matrix.dac_count) * dac),
            adc: on_crossbars(f64::from(matrix.adc_count) * adc + columns * table.sample_hold_um2),
            vector: on_cores(
                f64::from(target.chip.core_config.vector_width) * table.vector_lane_um2,
            ),
            local_memory: on_cores(memory(target.local_memory_bytes())),
            global_memory: memory(target.global_memory_bytes().unwrap_or(0)) / 1e6,
            noc: on_cores(table.router_um2),
            control: on_cores(table.control_um2),
        }
    }
}

#[cfg(test)]
mod tests {
    use kiln_pim_machine::target::Target;

    use super::*;
    use crate::settings::{Device, Mapping};

    #[test]
    fn eight_crossbars_have_the_parts_of_an_isaac_unit_and_each_part_grows_by_its_rule() {
        let (mut device, mut target) = (Device::default(), Target::builtin("mesh64").unwrap());
        target.chip.core_cnt = 1;
        let matrix = &mut target.chip.core_config.matrix_config;
        (matrix.xbar_array_count, matrix.adc_count) = (8, 1);
        let before = Hardware {
            device: &device,
            target: &target,
        }
        .area();
        let published = [
            (before.array, 0.0002),
            (before.dac, 0.00017),
            (before.adc, 0.0096 + 0.00004 + 0.00048),
        ];
        assert!(
            published
                .iter()
                .all(|(own, its)| (own / its - 1.0).abs() < 0.01),
            "{before:?}"
        );

        (device.cell.mapping, device.adc.bits) = (Mapping::Differential, Some(4));
        target.chip.core_config.local_memory_config.memory_size = Some(1 << 18);
        target.chip.global_memory_config.memory_size = Some(1 << 20);
        let after = Hardware {
            device: &device,
            target: &target,
        }
        .area();
        assert_eq!(after.array, 2.0 * before.array);
        assert!((before.adc - after.adc - 0.0096 * (1.0 - 0.28125)).abs() < 1e-9);
        assert_eq!(
            [4.0 * after.local_memory, after.global_memory],
            [before.local_memory; 2]
        );
    }
}
