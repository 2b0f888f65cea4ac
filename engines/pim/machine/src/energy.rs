//! The energy of each operation, in pJ, by pimsim-nn's rules.

use crate::isa::{VectorOp, Widths};
use crate::target::{Endpoint, MemoryConfig, Target};
use crate::timing::vector_write_bytes;

impl MemoryConfig {
    pub fn read_pj(&self, bytes: u64) -> f64 {
        self.beats(bytes) as f64 * self.read_dynamic_energy
    }

    pub fn write_pj(&self, bytes: u64) -> f64 {
        self.beats(bytes) as f64 * self.write_dynamic_energy
    }
}

impl Target {
    /// The static power of global memory and of `cores`, in mW.
    pub fn static_mw(&self, cores: usize) -> f64 {
        let core = &self.chip.core_config;
        let power = &core.power;
        let core_mw = core.local_memory_config.static_power
            + power.inst_fetch_static_power
            + power.inst_decode_static_power
            + power.inst_decode_offset_static_power
            + power.reg_file_static_power
            + power.scalar_static_power
            + power.vector_alu_static_power
            + power.vector_reg_static_power
            + power.transfer_static_power;
        self.chip.global_memory_config.static_power + cores as f64 * core_mw
    }

    /// One crossbar's share of an mvmul.
    pub fn crossbar_pj(&self, widths: Widths) -> f64 {
        self.matrix().drives(widths.ibiw) * self.drive_pj().iter().sum::<f64>()
    }

    /// One drive of a crossbar: its DACs, its array, and all that reads its columns.
    pub fn drive_pj(&self) -> [f64; 3] {
        let matrix = self.matrix();
        let power = &matrix.power;
        let part = |mw: f64, cycles: u32, count: u32| {
            mw * matrix.period * f64::from(cycles) * f64::from(count)
        };
        let dacs = part(
            power.dac_dynamic_power,
            matrix.dac_latency_cycle,
            matrix.dac_count,
        );
        let holding = part(
            power.sample_hold_dynamic_power,
            matrix.sample_hold_latency_cycle,
            matrix.xbar_size[1],
        );
        let conversion = part(
            power.adc_dynamic_power,
            matrix.adc_latency_cycle,
            matrix.adc_count,
        ) + part(
            power.shift_adder_dynamic_power,
            matrix.shift_adder_latency_cycle,
            1,
        ) + part(
            power.output_buffer_dynamic_power,
            matrix.output_buffer_latency_cycle,
            1,
        );
        [
            dacs,
            power.xbar_read_power * matrix.xbar_latency,
            holding + matrix.conversions() * conversion,
        ]
    }

    /// The vector unit's share of an instruction on `len` elements.
    pub fn vector_unit_pj(&self, len: u64) -> f64 {
        let power = &self.chip.core_config.power;
        let registers =
            2.0 * power.vector_reg_read_dynamic_energy + power.vector_reg_write_dynamic_energy;
        self.vector_steps(len) as f64 * (power.vector_alu_dynamic_energy + registers)
    }

    /// An mvmul on a group of `crossbars`, with its use of local memory.
    pub fn mvmul_pj(&self, crossbars: u64, mbiw: u8, widths: Widths) -> f64 {
        let local = &self.chip.core_config.local_memory_config;
        local.read_pj(self.mvmul_read_bytes(widths))
            + crossbars as f64 * self.crossbar_pj(widths)
            + local.write_pj(crossbars * self.weight_columns(mbiw) * widths.output_bytes())
    }

    /// A vector instruction on `len` elements, and its use of local memory.
    pub fn vector_pj(&self, op: VectorOp, len: u64, widths: Widths) -> f64 {
        let local = &self.chip.core_config.local_memory_config;
        let operands = if op.reads_two_vectors() { 2.0 } else { 1.0 };
        operands * local.read_pj(len * widths.input_bytes())
            + self.vector_unit_pj(len)
            + local.write_pj(vector_write_bytes(op, len, widths))
    }

    /// A message on the NoC. It is 0 if the table lacks the pair.
    pub fn net_pj(&self, from: impl Into<Endpoint>, to: impl Into<Endpoint>, bytes: u64) -> f64 {
        self.flits(bytes) as f64 * self.noc.link(from, to).map_or(0.0, |link| link.energy_pj)
    }

    /// What a core's front end spends on an average instruction. The exact figure depends on which
    /// registers change.
    pub fn control_pj(&self) -> f64 {
        let power = &self.chip.core_config.power;
        let decode = power.inst_decode_dynamic_power + power.inst_decode_offset_dynamic_power;
        let scalar = power.reg_file_write_dynamic_power + power.scalar_dynamic_power;
        let usual = 2.0 * decode + 1.5 * power.reg_file_read_dynamic_power + 0.5 * scalar;
        (power.inst_fetch_dynamic_power + usual) * self.period_ns()
    }
}
