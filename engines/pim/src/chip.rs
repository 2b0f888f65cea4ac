//! The target as the passes see it: capacities, and times in whole core cycles.

use std::sync::{Arc, OnceLock};

use kiln_pim_machine::isa::{CoreId, VectorOp, Widths};
use kiln_pim_machine::target::{MemoryConfig, Target};

use crate::quantise::network::{Element, Precision};

/// A duration in core cycles. Whole numbers keep every comparison and cycle ratio exact.
pub(crate) type Cycles = u64;

/// What a core spends issuing and retiring an instruction, when it runs one at a time.
pub(crate) const ISSUE: Cycles = 2;

const SHORTEST_RUN: usize = 64;
const LONGEST_RUN: usize = 1024;

pub(crate) const WORDS: Widths = Widths::new(32, 32);

pub(crate) fn widths(input: Element, output: Element) -> Widths {
    Widths::new(input.bits(), output.bits())
}

#[derive(Clone)]
pub(crate) struct Chip<'a> {
    pub target: &'a Target,
    pub cores: usize,
    /// Crossbars in each core.
    pub crossbars: usize,
    /// The inputs of one crossbar.
    pub rows: usize,
    /// The bytes of a core's memory that a register can address.
    pub memory: usize,
    pub rob_size: usize,
    /// For each core, all cores by their distance from it.
    nearest: Arc<[OnceLock<Vec<CoreId>>]>,
}

impl<'a> Chip<'a> {
    pub(crate) fn new(target: &'a Target) -> Self {
        Self {
            target,
            cores: target.cores(),
            crossbars: target.crossbars_per_core(),
            rows: target.crossbar_rows(),
            memory: target.local_memory_bytes().min(i32::MAX as u64) as usize,
            rob_size: target.rob_size(),
            nearest: (0..target.cores()).map(|_| OnceLock::new()).collect(),
        }
    }

    /// The same chip, for a schedule that is to use only so many cores.
    pub(crate) fn with_cores(&self, cores: usize) -> Self {
        Self {
            cores,
            ..self.clone()
        }
    }

    /// The weights of so many bits in one row of a crossbar.
    pub(crate) fn columns(&self, weight_bits: u8) -> usize {
        self.target.weight_columns(weight_bits) as usize
    }

    /// The rows of a crossbar that a layer fills.
    pub(crate) fn rows_for(&self, precision: Precision) -> usize {
        (self.rows >> precision.row_halvings).max(1)
    }

    /// All cores, those that a flit reaches soonest from `from` first.
    pub(crate) fn nearest(&self, from: CoreId) -> impl Iterator<Item = CoreId> {
        let sorted = self.nearest[from.index()].get_or_init(|| {
            let mut cores = Vec::from_iter((0..self.target.cores() as u32).map(CoreId));
            cores.sort_by_cached_key(|&to| {
                self.target
                    .noc
                    .link(from, to)
                    .map_or(u64::MAX, |it| it.latency_ns.to_bits())
            });
            cores
        });
        sorted.iter().copied()
    }

    /// Rounds up to a clock edge, ignoring the error of the division.
    pub(crate) fn cycles(&self, ns: f64) -> Cycles {
        (ns / self.target.period_ns() - 1e-6).ceil() as Cycles
    }

    pub(crate) fn ns(&self, cycles: f64) -> f64 {
        cycles * self.target.period_ns()
    }

    pub(crate) fn mvmul(&self, crossbars: usize, weight_bits: u8, input: Element) -> Cycles {
        self.body(self.target.mvmul_ns(
            crossbars as u64,
            weight_bits,
            widths(input, Element::Int32),
        ))
    }

    pub(crate) fn vector(&self, op: VectorOp, len: usize, widths: Widths) -> Cycles {
        self.body(self.target.vector_ns(op, len as u64, widths))
    }

    pub(crate) fn copy(&self, bytes: usize) -> Cycles {
        self.body(self.target.lmv_ns(bytes as u64))
    }

    pub(crate) fn fill(&self, bytes: usize) -> Cycles {
        self.body(self.target.lldi_ns(bytes as u64))
    }

    /// Zeroing a buffer, with the instruction that sets its address.
    pub(crate) fn clear(&self, bytes: usize) -> Cycles {
        1 + self.fill(bytes) + ISSUE
    }

    /// Adding a buffer of sums that has just arrived to another, with a `setbw` and an address.
    pub(crate) fn merge(&self, bytes: usize) -> Cycles {
        2 + self.vector(VectorOp::Vvadd, bytes / 4, WORDS) + ISSUE
    }

    /// How many elements a vector instruction takes at most when an operand is a constant.
    /// Longer runs spread an instruction's overhead, but the constants and the working
    /// `buffers` must be as long.
    pub(crate) fn run_elements(&self, buffers: usize) -> usize {
        (self.memory / (128 * buffers.max(8))).clamp(1, LONGEST_RUN)
    }

    /// The run at which an instruction's overhead and the unpacking of its constant cost least
    /// together, if a core uses that constant on so many `elements`.
    pub(crate) fn cheapest_run(&self, elements: f64) -> usize {
        let per_element = self.copy(4 * LONGEST_RUN) as f64 / LONGEST_RUN as f64;
        let run = (elements * (3 + ISSUE) as f64 / per_element).sqrt() as usize;
        run.clamp(SHORTEST_RUN, LONGEST_RUN).next_power_of_two()
    }

    pub(crate) fn local_memory(&self) -> &MemoryConfig {
        &self.target.chip.core_config.local_memory_config
    }

    pub(crate) fn global_memory(&self) -> &MemoryConfig {
        &self.target.chip.global_memory_config
    }

    pub(crate) fn mvmul_pj(&self, crossbars: usize, weight_bits: u8, input: Element) -> f64 {
        self.target
            .mvmul_pj(crossbars as u64, weight_bits, widths(input, Element::Int32))
    }

    /// Adding `len` sums to others.
    pub(crate) fn addition_pj(&self, len: usize) -> f64 {
        self.target.vector_pj(VectorOp::Vvadd, len as u64, WORDS)
    }

    pub(crate) fn copy_pj(&self, bytes: usize) -> f64 {
        self.local_memory().read_pj(bytes as u64) + self.local_memory().write_pj(bytes as u64)
    }

    fn body(&self, ns: f64) -> Cycles {
        self.cycles(ns).max(1)
    }
}

/// The memory that a buffer takes. Buffers are word-aligned and never touch, because pimsim-nn
/// sees a hazard between ranges that do.
pub(crate) fn padded(bytes: usize) -> usize {
    (bytes + 1).next_multiple_of(4)
}
