//! A compiled network: the program and all else that is needed to run it.

mod check;
mod folder;
mod host;

use std::sync::Arc;

pub use check::Inconsistency;
pub use folder::{
    BundleError, BundleProblem, FILES, LAYOUT_FILE, MEMORY_FILE, PROGRAM_FILE, WEIGHTS_FILE,
};

use crate::isa::Program;

/// A group's weights. It has the crossbar's rows, and all the columns of the group's crossbars.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    /// Row by row.
    pub weights: Vec<i8>,
}

/// A model's input or output: a region of global memory with one signed byte for each element,
/// stored row by row with the channel innermost.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub name: String,
    pub address: u64,
    /// Height, width and channels.
    pub stored_shape: [usize; 3],
    /// The shape of the host's array.
    pub shape: Vec<usize>,
    /// The host's elements run channel, row, column. Otherwise they run as they are stored.
    pub channels_first: bool,
    /// For each channel, the real value of one step.
    pub scales: Vec<f32>,
    /// On an output: a final Softmax, which the host applies, over these axes of `shape`.
    pub softmax_axes: Option<std::ops::Range<usize>>,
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
    pub local_memory_bytes: u64,
    pub global_memory_bytes: u64,
}
