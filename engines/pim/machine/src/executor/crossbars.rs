//! What the executor asks of crossbars that do not multiply exactly.

use crate::bundle::Matrix;

/// One `mvmul`. Its place is the same however the samples are divided among runs.
pub struct Product<'a> {
    pub segment: usize,
    /// The core's position in its program.
    pub core: usize,
    pub group: usize,
    /// An index into the samples of this run.
    pub sample: usize,
    pub instruction: usize,
    pub input_bits: u8,
    pub inputs: &'a [i32],
    pub matrix: &'a Matrix,
}

impl Product<'_> {
    pub fn exact(&self) -> Vec<i64> {
        self.matrix.times(self.inputs, self.input_bits)
    }
}

/// Gives a result for each of the matrix's columns.
pub type Crossbars<'a> = &'a mut dyn FnMut(&Product) -> Vec<i64>;
