//! Finds the elements of a view among a value's tiles, and makes them contiguous when they are not.

use kiln_pim_machine::isa::VectorOp::Vmv;
use kiln_pim_model::graph::View;

use super::assembler::Assembler;
use crate::chip::widths;
use crate::layout::{Address, ValueLayout};
use crate::quantise::network::Element;

/// Evenly spaced elements. Without an address they are zeros.
#[derive(Clone, Copy)]
struct Run {
    from: Option<Address>,
    /// In elements.
    stride: isize,
    len: usize,
}

/// Runs of elements, to be laid end to end.
pub(super) struct Gather {
    element: Element,
    runs: Vec<Run>,
}

impl Gather {
    pub(super) fn new(element: Element) -> Self {
        Self {
            element,
            runs: Vec::new(),
        }
    }

    pub(super) fn of(value: &ValueLayout, view: &View) -> Self {
        let mut gather = Self::new(value.element);
        gather.add_view(value, view);
        gather
    }

    pub(super) fn add_view(&mut self, value: &ValueLayout, view: &View) {
        match view.row() {
            _ if view.is_contiguous() => self.add_range(value, view.offset, view.elements()),
            (len, 1) if len > 1 => view.for_each_row(|start| self.add_range(value, start, len)),
            (len, 0) => view.for_each_row(|start| self.push(Some(value.locate(start).0), 0, len)),
            _ => view.for_each(|at| self.push(Some(value.locate(at).0), 1, 1)),
        }
    }

    /// `len` of the value's elements, from number `start` on.
    pub(super) fn add_range(&mut self, value: &ValueLayout, mut start: usize, mut len: usize) {
        while len > 0 {
            let (address, available) = value.locate(start);
            self.push(Some(address), 1, available.min(len));
            (start, len) = (start + available, len.saturating_sub(available));
        }
    }

    pub(super) fn add_zeros(&mut self, len: usize) {
        self.push(None, 1, len);
    }

    fn push(&mut self, from: Option<Address>, stride: isize, len: usize) {
        if let Some(last) = self.runs.last_mut() {
            let distance = match (last.from, from) {
                (Some(a), Some(b)) if a.place == b.place => {
                    Some((b.offset as isize - a.offset as isize) / self.element.bytes() as isize)
                }
                (None, None) => Some(last.len as isize),
                _ => None,
            };
            // One element fits a run of any stride.
            let common = match (last.len, len) {
                (1, 1) => distance,
                (1, _) => Some(stride),
                _ => Some(last.stride).filter(|&own| len == 1 || own == stride),
            };
            if let Some(stride) =
                common.filter(|stride| distance == Some(stride * last.len as isize))
            {
                (last.stride, last.len) = (stride, last.len + len);
                return;
            }
        }
        self.runs.push(Run {
            from,
            stride: if len == 1 { 1 } else { stride },
            len,
        });
    }

    pub(super) fn is_all_zeros(&self) -> bool {
        self.runs.iter().all(|run| run.from.is_none())
    }

    pub(super) fn bytes(&self) -> usize {
        self.runs.iter().map(|run| run.len).sum::<usize>() * self.element.bytes()
    }

    /// Where the elements already lie in order, if they do.
    pub(super) fn in_place(&self) -> Option<Address> {
        match self.runs[..] {
            [
                Run {
                    from, stride: 1, ..
                },
            ] => from,
            _ => None,
        }
    }

    pub(super) fn copy_to(&self, asm: &mut Assembler, mut to: Address) {
        for &Run { from, stride, len } in &self.runs {
            let bytes = len * self.element.bytes();
            match from {
                None => asm.zero(to, bytes),
                Some(from) if stride == 1 => asm.copy(to, from, bytes),
                Some(from) => asm.unary(
                    Vmv,
                    widths(self.element, self.element),
                    to,
                    (from, Some(stride as i32)),
                    len,
                ),
            }
            to = to + bytes;
        }
    }

    /// The elements in order: where they lie, or else in `spare`, which is allocated on first need.
    /// Gathers that share a `spare` must be equally long.
    pub(super) fn contiguous(&self, asm: &mut Assembler, spare: &mut Option<Address>) -> Address {
        self.in_place().unwrap_or_else(|| {
            let to = *spare.get_or_insert_with(|| asm.scratch(self.bytes()));
            self.copy_to(asm, to);
            to
        })
    }
}
