//! What a vector kernel works on.

use std::ops::Range;

use kiln_pim_model::graph::View;

use super::gather::Gather;
use crate::chip::Chip;
use crate::layout::{Address, Repeated, TileId, ValueLayout};
use crate::quantise::network::{Element, Node};

pub(super) struct VectorTask<'a> {
    pub chip: &'a Chip<'a>,
    pub run: usize,
    pub node: &'a Node,
    pub inputs: Vec<(&'a ValueLayout, &'a View)>,
    pub output: &'a ValueLayout,
    /// The box of the output that it computes, which is one tile.
    pub extent: &'a [Range<usize>],
    pub constants: [Option<TileId>; 2],
}

impl VectorTask<'_> {
    pub(super) fn channels(&self) -> Range<usize> {
        self.extent[self.extent.len() - 1].clone()
    }

    pub(super) fn output_start(&self) -> Address {
        self.output.start(self.extent)
    }

    /// A box of the view of input number `k`.
    pub(super) fn gather(&self, k: usize, extent: &[Range<usize>]) -> Gather {
        let (value, view) = self.inputs[k];
        Gather::of(value, &view.within(extent))
    }

    pub(super) fn constants(&self, own: bool) -> Address {
        let tile = self.constants[usize::from(own)];
        Address::of(tile.expect("tiling gives a kernel the constants that it asks for"))
    }

    /// How many rows one instruction takes, when it needs a constant as long and there are `buffers`
    /// of that length in all. It is the same for all tiles of these channels.
    pub(super) fn run_rows(&self, buffers: usize) -> usize {
        (self.chip.run_elements(buffers).min(self.run) / self.channels().len())
            .clamp(1, self.output.cuts.rows())
    }
}

/// An operand of `len` little-endian integers of this width, which repeat those of `pattern`.
pub(super) fn operand(
    pattern: impl IntoIterator<Item = i32>,
    len: usize,
    element: Element,
) -> Repeated {
    let encode = |it: i32| it.to_le_bytes().into_iter().take(element.bytes());
    Repeated {
        pattern: pattern.into_iter().take(len).flat_map(encode).collect(),
        bytes: len * element.bytes(),
    }
}
