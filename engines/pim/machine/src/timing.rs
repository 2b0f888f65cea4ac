//! How long each instruction's body takes when nothing contends with it, in ns.
//!
//! These are pimsim-nn's rules, quirks included.

use crate::isa::{Instruction, VectorOp, Widths};
use crate::target::{Endpoint, MatrixConfig, MemoryConfig, Target};

/// The units of a core that take an entry in its reorder buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Matrix,
    Vector,
    Transfer,
}

impl Instruction {
    /// The unit that runs it. Scalar instructions and `setbw` need none.
    pub fn unit(&self) -> Option<Unit> {
        use Instruction::*;
        match self {
            Sldi { .. } | Scalar { .. } | Saddi { .. } | Smuli { .. } | Setbw { .. } => None,
            Mvmul { .. } => Some(Unit::Matrix),
            Vector { .. } => Some(Unit::Vector),
            _ => Some(Unit::Transfer),
        }
    }
}

impl MemoryConfig {
    pub fn beats(&self, bytes: u64) -> u64 {
        bytes.div_ceil(u64::from(self.data_width))
    }

    pub(crate) fn read_ns(&self, bytes: u64) -> f64 {
        self.beats(bytes) as f64 * f64::from(self.read_latency_cycle) * self.period
    }

    pub(crate) fn write_ns(&self, bytes: u64) -> f64 {
        self.beats(bytes) as f64 * f64::from(self.write_latency_cycle) * self.period
    }
}

impl MatrixConfig {
    /// How often the DACs drive the crossbar for one input vector. pimsim-nn rounds down.
    pub fn drives(&self, ibiw: u8) -> f64 {
        f64::from(u32::from(ibiw) / self.dac_resolution)
            * f64::from(self.xbar_size[0] / self.dac_count)
    }

    /// How many columns each ADC converts after a drive. pimsim-nn rounds down.
    pub(crate) fn conversions(&self) -> f64 {
        f64::from(self.xbar_size[1] / self.adc_count)
    }

    /// The time in the crossbar, which is the same for a group of any width.
    pub(crate) fn compute_ns(&self, ibiw: u8) -> f64 {
        let front = f64::from(self.dac_latency_cycle)
            + (self.xbar_latency / self.period).ceil()
            + f64::from(self.sample_hold_latency_cycle);
        let adc = f64::from(self.adc_latency_cycle);
        let drain =
            f64::from(self.shift_adder_latency_cycle) + f64::from(self.output_buffer_latency_cycle);
        let back = adc + drain + (self.conversions() - 1.0) * adc.max(drain);
        let drives = self.drives(ibiw);
        let cycles = if self.pipeline_mode {
            front + back + (drives - 1.0) * front.max(back)
        } else {
            drives * (front + back)
        };
        cycles * self.period
    }
}

impl Target {
    /// The core clock, which is also the time of a scalar instruction or a `setbw`.
    pub fn period_ns(&self) -> f64 {
        self.chip.core_config.period
    }

    /// The inputs of one mvmul.
    pub fn crossbar_rows(&self) -> usize {
        self.chip.core_config.matrix_config.xbar_size[0] as usize
    }

    /// The columns of `mbiw`-bit weights in one crossbar.
    pub fn weight_columns(&self, mbiw: u8) -> u64 {
        let matrix = &self.chip.core_config.matrix_config;
        u64::from(matrix.xbar_size[1]) * u64::from(matrix.cell_precision) / u64::from(mbiw.max(1))
    }

    pub fn local_read_ns(&self, bytes: u64) -> f64 {
        self.chip.core_config.local_memory_config.read_ns(bytes)
    }

    pub fn local_write_ns(&self, bytes: u64) -> f64 {
        self.chip.core_config.local_memory_config.write_ns(bytes)
    }

    pub fn global_read_ns(&self, bytes: u64) -> f64 {
        self.chip.global_memory_config.read_ns(bytes)
    }

    pub fn global_write_ns(&self, bytes: u64) -> f64 {
        self.chip.global_memory_config.write_ns(bytes)
    }

    /// The bytes that an mvmul is charged for reading: 8 times what it uses.
    pub(crate) fn mvmul_read_bytes(&self, widths: Widths) -> u64 {
        8 * self.crossbar_rows() as u64 * widths.input_bytes()
    }

    /// An mvmul on a group of `crossbars`, with weights of `mbiw` bits.
    pub fn mvmul_ns(&self, crossbars: u64, mbiw: u8, widths: Widths) -> f64 {
        self.local_read_ns(self.mvmul_read_bytes(widths))
            + self.chip.core_config.matrix_config.compute_ns(widths.ibiw)
            + self.local_write_ns(crossbars * self.weight_columns(mbiw) * widths.output_bytes())
    }

    pub(crate) fn vector_steps(&self, len: u64) -> u64 {
        len.div_ceil(u64::from(self.chip.core_config.vector_width))
    }

    pub(crate) fn vector_compute_ns(&self, len: u64) -> f64 {
        self.vector_steps(len) as f64 * f64::from(self.chip.core_config.vector_latency_cycle)
    }

    /// A vector instruction on `len` elements.
    pub fn vector_ns(&self, op: VectorOp, len: u64, widths: Widths) -> f64 {
        let operands = if op.reads_two_vectors() { 2.0 } else { 1.0 };
        operands * self.local_read_ns(len * widths.input_bytes())
            + self.vector_compute_ns(len)
            + self.local_write_ns(vector_write_bytes(op, len, widths))
    }

    pub fn lldi_ns(&self, bytes: u64) -> f64 {
        self.local_write_ns(bytes)
    }

    pub fn lmv_ns(&self, bytes: u64) -> f64 {
        self.local_read_ns(bytes) + self.local_write_ns(bytes)
    }

    pub fn flits(&self, bytes: u64) -> u64 {
        bytes.div_ceil(u64::from(self.chip.network_config.bus_width))
    }

    /// A message on the NoC, whose flits are not pipelined. `None` if the table lacks the pair.
    pub fn net_ns(
        &self,
        from: impl Into<Endpoint>,
        to: impl Into<Endpoint>,
        bytes: u64,
    ) -> Option<f64> {
        Some((self.flits(bytes) as f64 * self.noc.link(from, to)?.latency_ns).trunc())
    }
}

/// The bytes that a vector instruction is charged for writing, which for a reduction is far more
/// than it writes.
pub(crate) fn vector_write_bytes(op: VectorOp, len: u64, widths: Widths) -> u64 {
    use VectorOp::*;
    match op {
        Vvmul | Vvsll | Vvsra | Vtanh | Vsigm | Vrsu | Vrsl => len * widths.output_bytes(),
        Vvadd | Vvsub | Vvmax | Vvdmul | Vavg | Vrelu | Vmv => len * widths.input_bytes(),
    }
}
