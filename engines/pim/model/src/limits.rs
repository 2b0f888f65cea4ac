//! Bounds on what a model may cost to import.

use crate::error::{Result, refuse};

const MAX_RANK: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The model's file and its external data together: 4 GiB by default. The file is held in
    /// memory.
    pub model_bytes: u64,
    /// Nodes in the ONNX graph: 1,000,000 by default.
    pub nodes: u64,
    /// Elements in any one weight or activation: 2^29 by default, which is 2 GiB of floats.
    pub tensor_elements: u32,
    /// All weights, folded constants and activations together, once expanded: 16 GiB by default.
    /// Import's copies of them count too.
    pub expanded_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            model_bytes: 4 << 30,
            nodes: 1_000_000,
            tensor_elements: 1 << 29,
            expanded_bytes: 16 << 30,
        }
    }
}

impl Limits {
    pub(crate) fn check_model_bytes(&self, bytes: u64) -> Result<()> {
        if bytes > self.model_bytes {
            refuse!(
                Limit,
                "the model takes {bytes} bytes, over the limit of {}; raise `model_bytes`",
                self.model_bytes
            );
        }
        Ok(())
    }

    pub(crate) fn check_nodes(&self, nodes: usize) -> Result<()> {
        if nodes as u64 > self.nodes {
            refuse!(
                Limit,
                "the graph has {nodes} nodes, over the limit of {}; raise `nodes`",
                self.nodes
            );
        }
        Ok(())
    }
}

/// Counts what an import expands. Every tensor is admitted before it is allocated.
pub(crate) struct Budget {
    limits: Limits,
    spent: u64,
}

impl Budget {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, spent: 0 }
    }

    /// The elements in an array of this shape. No product of its dimensions can overflow after.
    pub(crate) fn count(&self, dims: &[usize]) -> Result<usize> {
        if dims.len() > MAX_RANK {
            let rank = dims.len();
            refuse!(
                Unsupported,
                "a tensor has {rank} axes, and at most {MAX_RANK} are supported"
            );
        }
        let limit = self.limits.tensor_elements;
        let span = dims.iter().map(|&dim| dim.max(1));
        if span.fold(1, usize::saturating_mul) > limit as usize {
            refuse!(
                Limit,
                "a tensor of shape {dims:?} is over the limit of {limit} elements; \
                 raise `tensor_elements`"
            );
        }
        Ok(dims.iter().product())
    }

    /// Charges for an array of `T`, and returns its element count.
    pub(crate) fn admit<T>(&mut self, dims: &[usize]) -> Result<usize> {
        let count = self.count(dims)?;
        self.spent = self.spent.saturating_add((count * size_of::<T>()) as u64);
        if self.spent > self.limits.expanded_bytes {
            refuse!(
                Limit,
                "the model's tensors expand to over the limit of {} bytes; raise `expanded_bytes`",
                self.limits.expanded_bytes
            );
        }
        Ok(count)
    }
}
