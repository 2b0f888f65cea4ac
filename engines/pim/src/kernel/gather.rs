//! Finds scattered elements of a value, and makes them contiguous when they are not.

use std::ops::Range;

use super::assembler::{Address, Assembler};
use crate::tile::{Patch, ValueLayout};

/// Runs of bytes, to be laid end to end. A run without an address is zeros.
#[derive(Default)]
pub(crate) struct Gather {
    runs: Vec<(Option<Address>, usize)>,
}

impl Gather {
    pub(crate) fn patch(value: &ValueLayout, patch: &Patch) -> Self {
        let mut gather = Self::default();
        for y in patch.rows.clone() {
            for x in 0..value.shape.width {
                gather.pixel(value, y, x, patch.channels.clone());
            }
        }
        gather
    }

    pub(crate) fn pixel(
        &mut self,
        value: &ValueLayout,
        y: usize,
        x: usize,
        mut channels: Range<usize>,
    ) {
        while !channels.is_empty() {
            let (address, available) = value.locate(y, x, channels.start);
            let count = available.min(channels.len());
            self.push(Some(address), count * value.element_bytes);
            channels.start += count;
        }
    }

    pub(crate) fn push(&mut self, from: Option<Address>, bytes: usize) {
        match self.runs.last_mut() {
            Some((last, length)) if last.map(|address| address + *length) == from => {
                *length += bytes
            }
            _ => self.runs.push((from, bytes)),
        }
    }

    pub(crate) fn is_all_zeros(&self) -> bool {
        self.runs.iter().all(|(from, _)| from.is_none())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.runs.iter().map(|(_, bytes)| bytes).sum()
    }

    /// Where the bytes already lie in order, if they do.
    pub(crate) fn in_place(&self) -> Option<Address> {
        match self.runs[..] {
            [(from, _)] => from,
            _ => None,
        }
    }

    pub(crate) fn copy_to(&self, asm: &mut Assembler, mut to: Address) {
        for &(from, bytes) in &self.runs {
            match from {
                Some(from) => asm.copy(to, from, bytes),
                None => asm.zero(to, bytes),
            }
            to = to + bytes;
        }
    }

    /// The bytes in order: where they lie, or else in `spare`, which is allocated on first need.
    /// Gathers that share a `spare` must be equally long.
    pub(crate) fn contiguous(&self, asm: &mut Assembler, spare: &mut Option<Address>) -> Address {
        self.in_place().unwrap_or_else(|| {
            let to = *spare.get_or_insert_with(|| asm.scratch(self.bytes()));
            self.copy_to(asm, to);
            to
        })
    }
}
