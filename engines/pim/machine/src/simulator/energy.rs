//! pimsim-nn's energy rules.

use std::ops::AddAssign;

use crate::isa::Widths;
use crate::target::Target;

/// Energy in pJ, by where it is spent. All but `leakage` is dynamic.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Energy {
    pub matrix: f64,
    pub vector: f64,
    pub local_memory: f64,
    pub global_memory: f64,
    pub network: f64,
    /// Fetch, decode, the register file and the scalar unit.
    pub control: f64,
    /// Static power times time. pimsim-nn counts none for crossbars, nor for cores without a stream.
    pub leakage: f64,
}

impl Energy {
    pub fn total_pj(&self) -> f64 {
        let memory = self.local_memory + self.global_memory;
        self.matrix + self.vector + memory + self.network + self.control + self.leakage
    }
}

impl AddAssign for Energy {
    fn add_assign(&mut self, other: Self) {
        self.matrix += other.matrix;
        self.vector += other.vector;
        self.local_memory += other.local_memory;
        self.global_memory += other.global_memory;
        self.network += other.network;
        self.control += other.control;
        self.leakage += other.leakage;
    }
}

pub(super) fn leakage(target: &Target, cores: usize, ns: f64) -> Energy {
    let core = &target.chip.core_config;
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
    Energy {
        leakage: (target.chip.global_memory_config.static_power + cores as f64 * core_mw) * ns,
        ..Energy::default()
    }
}

/// One crossbar's share of an mvmul.
pub(super) fn crossbar_pj(target: &Target, widths: Widths) -> f64 {
    let matrix = &target.chip.core_config.matrix_config;
    let power = &matrix.power;
    let part = |mw: f64, cycles: u32, count: u32| {
        mw * matrix.period * f64::from(cycles) * f64::from(count)
    };
    let drive = part(
        power.dac_dynamic_power,
        matrix.dac_latency_cycle,
        matrix.dac_count,
    ) + power.xbar_read_power * matrix.xbar_latency
        + part(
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
    matrix.drives(widths.ibiw) * (drive + matrix.conversions() * conversion)
}

pub(super) fn vector_pj(target: &Target, len: u64) -> f64 {
    let power = &target.chip.core_config.power;
    let registers =
        2.0 * power.vector_reg_read_dynamic_energy + power.vector_reg_write_dynamic_energy;
    target.vector_steps(len) as f64 * (power.vector_alu_dynamic_energy + registers)
}

/// How often each part of a core's front end was woken.
#[derive(Clone, Copy, Default)]
pub(super) struct Activations {
    pub fetch: u64,
    pub decode: u64,
    pub register_read: u64,
    pub register_write: u64,
    pub scalar: u64,
}

impl Activations {
    pub(crate) fn pj(self, target: &Target) -> f64 {
        let power = &target.chip.core_config.power;
        let decode = power.inst_decode_dynamic_power + power.inst_decode_offset_dynamic_power;
        let mw_cycles = self.fetch as f64 * power.inst_fetch_dynamic_power
            + self.decode as f64 * decode
            + self.register_read as f64 * power.reg_file_read_dynamic_power
            + self.register_write as f64 * power.reg_file_write_dynamic_power
            + self.scalar as f64 * power.scalar_dynamic_power;
        mw_cycles * target.period_ns()
    }
}
