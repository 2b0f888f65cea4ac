//! A way to read an array as another, without moving it: a size and a stride for each axis.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Element `i` of the view is element `offset + sum(i[axis] * strides[axis])` of the array.
///
/// That covers transposing, slicing, reversing and broadcasting, and most reshaping.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct View {
    pub dims: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl View {
    /// All of a row-major array, as it is.
    pub fn whole(dims: &[usize]) -> Self {
        let stride = |axis| dims[axis + 1..].iter().product::<usize>() as isize;
        Self {
            dims: dims.to_vec(),
            strides: (0..dims.len()).map(stride).collect(),
            offset: 0,
        }
    }

    pub fn elements(&self) -> usize {
        self.dims.iter().product()
    }

    /// The size and stride of the last axis.
    pub fn row(&self) -> (usize, isize) {
        let last = self.dims.last().zip(self.strides.last());
        last.map_or((1, 1), |(&size, &stride)| (size, stride))
    }

    fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        let axes = self.dims.iter().copied().zip(self.strides.iter().copied());
        axes.filter(|&(size, _)| size != 1)
    }

    /// Whether its elements lie one after another.
    pub fn is_contiguous(&self) -> bool {
        let next = |inner: isize, (size, stride)| (stride == inner).then(|| inner * size as isize);
        self.long_axes().rev().try_fold(1, next).is_some()
    }

    /// Whether it reads all of an array of this shape, in order.
    pub fn is_all_of(&self, shape: &[usize]) -> bool {
        self.offset == 0
            && self.is_contiguous()
            && self.elements() == shape.iter().product::<usize>()
    }

    /// Whether it is an array of this shape, unchanged.
    pub fn is_identity(&self, shape: &[usize]) -> bool {
        self.dims == shape && self.is_all_of(shape)
    }

    /// Whether it reads each element of an array of this shape once.
    pub fn is_permutation_of(&self, shape: &[usize]) -> bool {
        self.permuted(&self.memory_order()).is_all_of(shape)
    }

    pub fn repeats(&self) -> bool {
        self.long_axes().any(|(_, stride)| stride == 0)
    }

    /// The axes from the outermost in memory to the innermost. An axis of 1 may tie with a
    /// neighbour; axis 1, which holds an image's channels, then counts as the inner one.
    pub fn memory_order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.dims.len());
        let is_image = self.dims.len() == 4;
        order.sort_by_key(|&axis| {
            let is_single_batch = axis == 0 && self.dims[0] == 1;
            let stride = if is_single_batch {
                usize::MAX
            } else {
                self.strides[axis].unsigned_abs()
            };
            let is_inner_unit = self.dims[axis] == 1 && stride == 1 && is_image && axis == 1;
            (
                Reverse(stride),
                self.dims[axis] == 1 && axis > 0,
                is_inner_unit,
            )
        });
        order
    }

    /// Axis `i` of the result is axis `order[i]`. Any that is left out must have the size 1.
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self {
            dims: order.iter().map(|&axis| self.dims[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    /// The reverse of [`View::permuted`].
    pub fn unpermuted(&self, order: &[usize]) -> Self {
        let mut inverse = Vec::from_iter(0..order.len());
        inverse.sort_by_key(|&at| order[at]);
        self.permuted(&inverse)
    }

    /// `len` positions of an axis, from `start` on and `step` apart.
    pub fn stepped(&self, axis: usize, start: usize, step: isize, len: usize) -> Self {
        let mut view = self.clone();
        view.offset = (self.offset).wrapping_add_signed(start as isize * self.strides[axis]);
        view.strides[axis] *= step;
        view.dims[axis] = len;
        view
    }

    /// A range of each axis.
    pub fn within(&self, ranges: &[Range<usize>]) -> Self {
        let starts = Vec::from_iter(ranges.iter().map(|range| range.start));
        Self {
            dims: ranges.iter().map(Range::len).collect(),
            strides: self.strides.clone(),
            offset: self.position(&starts),
        }
    }

    /// Repeats axes of 1, and adds leading ones, as NumPy does to reach `dims`.
    pub fn broadcast(&self, dims: &[usize]) -> Self {
        let added = dims.len() - self.dims.len();
        let stride = |axis: usize| match axis.checked_sub(added) {
            Some(own) if self.dims[own] == dims[axis] => self.strides[own],
            None if dims[axis] == 1 => self.span() as isize,
            _ => 0,
        };
        Self {
            dims: dims.to_vec(),
            strides: (0..dims.len()).map(stride).collect(),
            offset: self.offset,
        }
    }

    fn span(&self) -> usize {
        let axes = self.dims.iter().zip(&self.strides);
        let spans = axes.map(|(size, stride)| size * stride.unsigned_abs());
        spans.max().unwrap_or(1)
    }

    /// With each repeated axis cut to 1.
    pub fn without_repeats(&self) -> Self {
        let mut view = self.clone();
        for (size, _) in (view.dims.iter_mut().zip(&self.strides)).filter(|it| *it.1 == 0) {
            *size = 1;
        }
        view
    }

    /// The same elements in the same order under other sizes, if strides can express that.
    pub fn reshaped(&self, dims: &[usize]) -> Option<Self> {
        // Neighbouring axes that continue each other are one run, which any sizes can divide.
        let mut runs: Vec<(usize, isize)> = Vec::new();
        for (size, stride) in self.long_axes() {
            match runs.last_mut() {
                Some(outer) if outer.1 == stride * size as isize => {
                    *outer = (outer.0 * size, stride)
                }
                _ => runs.push((size, stride)),
            }
        }
        let mut strides = vec![0; dims.len()];
        let (mut left, mut stride) = runs.pop().unwrap_or((1, 1));
        for (axis, &size) in dims.iter().enumerate().rev() {
            if left == 1 && size != 1 {
                (left, stride) = runs.pop()?;
            }
            if left.checked_rem(size)? != 0 {
                return None;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride * size as isize);
        }
        (left == 1 && runs.is_empty()).then(|| Self {
            dims: dims.to_vec(),
            strides,
            offset: self.offset,
        })
    }

    /// Where in the array an element is. Indices that are left out at the end are 0.
    pub fn position(&self, index: &[usize]) -> usize {
        let steps = index.iter().zip(&self.strides);
        let distance = steps.map(|(&index, stride)| index as isize * stride).sum();
        self.offset.wrapping_add_signed(distance)
    }

    /// Calls `visit` with where each row starts, in order.
    pub fn for_each_row(&self, mut visit: impl FnMut(usize)) {
        let outer = self.dims.len().saturating_sub(1);
        let (mut index, mut start) = (vec![0; outer], self.offset);
        for _ in 0..self.dims[..outer].iter().product() {
            visit(start);
            for axis in (0..outer).rev() {
                index[axis] += 1;
                start = start.wrapping_add_signed(self.strides[axis]);
                if index[axis] < self.dims[axis] {
                    break;
                }
                let back = std::mem::take(&mut index[axis]) as isize * self.strides[axis];
                start = start.wrapping_add_signed(-back);
            }
        }
    }

    /// Calls `visit` with where each element is, in order.
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        let (len, stride) = self.row();
        self.for_each_row(|start| {
            (0..len as isize).for_each(|at| visit(start.wrapping_add_signed(at * stride)));
        });
    }

    /// The view's elements of `array`, in row-major order.
    pub fn read<'a, T: Copy>(&self, array: &'a [T]) -> Cow<'a, [T]> {
        if self.is_contiguous() {
            return array[self.offset..][..self.elements()].into();
        }
        let mut values = Vec::with_capacity(self.elements());
        match self.row() {
            (len, 1) => self.for_each_row(|start| values.extend(&array[start..][..len])),
            _ => self.for_each(|at| values.push(array[at])),
        }
        values.into()
    }

    /// The array that a permutation reads as `values`.
    pub fn unread<T: Copy>(&self, values: &[T]) -> Vec<T> {
        let (mut array, mut next) = (values.to_vec(), 0);
        self.for_each(|at| {
            array[at] = values[next];
            next += 1;
        });
        array
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn positions(view: &View) -> Vec<usize> {
        view.read(&Vec::from_iter(0..1000)).into_owned()
    }

    #[test]
    fn moves_compose() {
        let matrix = View::whole(&[2, 3]);
        assert_eq!(positions(&matrix.permuted(&[1, 0])), [0, 3, 1, 4, 2, 5]);
        assert_eq!(positions(&matrix.stepped(1, 2, -2, 2)), [2, 0, 5, 3]);
        let column = matrix.within(&[0..2, 1..2]);
        assert_eq!(positions(&column.broadcast(&[2, 2])), [1, 1, 4, 4]);
    }

    #[test]
    fn a_reshape_keeps_the_order_or_is_refused() {
        let heads = View::whole(&[5, 3, 4]).permuted(&[1, 0, 2]);
        for dims in [&[3, 5, 2, 2][..], &[1, 3, 5, 1, 4]] {
            assert_eq!(positions(&heads.reshaped(dims).unwrap()), positions(&heads));
        }
        for dims in [&[15, 4][..], &[3, 20], &[3, 5, 2], &[3, 5, 4, 2]] {
            assert_eq!(heads.reshaped(dims), None, "{dims:?}");
        }
        let repeated = View::whole(&[4]).broadcast(&[2, 3, 4]);
        assert_eq!(repeated.reshaped(&[6, 4]).unwrap().strides, [0, 1]);
    }

    #[test]
    fn a_permutation_is_told_from_a_slice_and_is_undone() {
        let image = View::whole(&[1, 2, 3, 4]).permuted(&[0, 3, 1, 2]);
        assert_eq!(image.memory_order(), [0, 2, 3, 1]);
        assert!(image.is_permutation_of(&[24]) && !image.is_all_of(&[24]));
        assert!(!image.stepped(1, 0, 1, 3).is_permutation_of(&[24]));
        assert_eq!(image.unread(&positions(&image)), Vec::from_iter(0..24));
    }
}
