//! Where a program's energy goes.

use std::ops::AddAssign;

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
