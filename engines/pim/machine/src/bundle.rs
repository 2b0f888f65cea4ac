//! A compiled network: the program and all else that is needed to run it.

mod chain;
mod check;
mod folder;
mod interface;
mod region;
mod version1;

use std::sync::Arc;

pub use chain::{Chain, SEGMENTS_FILE, Wires, segment_folder};
pub use check::Inconsistency;
pub use folder::{
    BundleError, BundleProblem, FILES, LAYOUT_FILE, MEMORY_FILE, PREFIX_FILE, PROGRAM_FILE,
    WEIGHTS_FILE,
};
pub use interface::{FinalOperation, FinalStep, Input, Interface, Output, OutputSource};
pub use region::Region;

use crate::isa::Program;

/// A group's weights. It has the crossbar's rows, and all the columns of the group's crossbars.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    /// Row by row.
    pub weights: Vec<i8>,
}

/// Local memory starts unwritten, and so does global memory beyond `constants`.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    pub program: Program,
    /// `matrices[i][g]` is group `g` of `program.cores[i]`. Replicas share one matrix.
    pub matrices: Vec<Vec<Arc<Matrix>>>,
    /// Global memory from address 0, which the program may only read.
    pub constants: Vec<u8>,
    pub inputs: Vec<Region>,
    pub outputs: Vec<Region>,
    pub interface: Interface,
    pub local_memory_bytes: u64,
    pub global_memory_bytes: u64,
}
