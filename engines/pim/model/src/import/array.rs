//! Dense arrays of any rank, and the index arithmetic that moves their elements.

use std::sync::Arc;

use crate::error::{Result, refuse};
use crate::limits::Budget;

/// Row-major. Clones share the elements.
#[derive(Clone, Debug)]
pub(crate) struct Array<T> {
    pub dims: Vec<usize>,
    pub data: Arc<Vec<T>>,
}

type Position<'a> = Box<dyn Fn(usize, usize) -> Option<usize> + 'a>;

/// A new array in which each axis picks its positions from one axis of an old array. That covers
/// transposing, slicing, padding, gathering, resizing and broadcasting.
pub(crate) struct Selection<'a> {
    pub dims: Vec<usize>,
    pub source_axes: Vec<usize>,
    pub position: Position<'a>,
}

impl<'a> Selection<'a> {
    /// Index `i` on an axis reads the old array's `position(axis, i)`, or else a fill value.
    pub(crate) fn new(
        dims: Vec<usize>,
        position: impl Fn(usize, usize) -> Option<usize> + 'a,
    ) -> Self {
        Self {
            source_axes: (0..dims.len()).collect(),
            dims,
            position: Box::new(position),
        }
    }

    /// `permutation` must list each axis of `dims` once.
    pub(crate) fn transpose(dims: &[usize], permutation: &[usize]) -> Self {
        Self {
            dims: permutation.iter().map(|&axis| dims[axis]).collect(),
            source_axes: permutation.to_vec(),
            position: Box::new(|_, index| Some(index)),
        }
    }
}

impl<T: Copy> Array<T> {
    pub(crate) fn new(dims: Vec<usize>, data: Vec<T>) -> Self {
        let data = Arc::new(data);
        Self { dims, data }
    }

    pub(crate) fn scalar(value: T) -> Self {
        Self::new(Vec::new(), vec![value])
    }

    pub(crate) fn vector(data: Vec<T>) -> Self {
        Self::new(vec![data.len()], data)
    }

    /// `dims` must have the same element count.
    pub(crate) fn reshaped(&self, dims: Vec<usize>) -> Self {
        let data = self.data.clone();
        Self { dims, data }
    }

    pub(crate) fn into_vec(self) -> Vec<T> {
        Arc::unwrap_or_clone(self.data)
    }

    pub(crate) fn map<U: Copy>(&self, budget: &mut Budget, f: impl Fn(T) -> U) -> Result<Array<U>> {
        budget.admit::<U>(&self.dims)?;
        let data = self.data.iter().map(|&x| f(x)).collect();
        Ok(Array::new(self.dims.clone(), data))
    }

    pub(crate) fn select(
        &self,
        budget: &mut Budget,
        selection: &Selection,
        fill: T,
    ) -> Result<Self> {
        let mut data = Vec::with_capacity(budget.admit::<T>(&selection.dims)?);
        let offsets = |(axis, &len): (usize, &usize)| -> Vec<Option<u32>> {
            let stride: usize = self.dims[selection.source_axes[axis] + 1..]
                .iter()
                .product();
            let offset = |index| Some(((selection.position)(axis, index)? * stride) as u32);
            (0..len).map(offset).collect()
        };
        let axes: Vec<_> = selection.dims.iter().enumerate().map(offsets).collect();
        self.copy_out(&axes, Some(0), fill, &mut data);
        Ok(Self::new(selection.dims.clone(), data))
    }

    fn copy_out(&self, axes: &[Vec<Option<u32>>], base: Option<u32>, fill: T, out: &mut Vec<T>) {
        let fetch = |at: Option<u32>| at.map_or(fill, |at| self.data[at as usize]);
        let add = |offset: &Option<u32>| Some(base? + (*offset)?);
        match axes {
            [] => out.push(fetch(base)),
            [last] => out.extend(last.iter().map(add).map(fetch)),
            [first, rest @ ..] => {
                for base in first.iter().map(add) {
                    self.copy_out(rest, base, fill, out);
                }
            }
        }
    }

    /// `dims` must be what [`broadcast_dims`] gives for this array and others.
    pub(crate) fn broadcast(&self, budget: &mut Budget, dims: &[usize]) -> Result<Self> {
        let own = self.reshaped(with_rank(&self.dims, dims.len()));
        match self.data.first() {
            Some(&any) if own.dims != dims => own.select(budget, &stretch(&own.dims, dims), any),
            _ => Ok(self.reshaped(dims.to_vec())),
        }
    }

    /// Combines two arrays element by element, with broadcasting.
    pub(crate) fn zip<U: Copy, V: Copy>(
        &self,
        budget: &mut Budget,
        other: &Array<U>,
        f: impl Fn(T, U) -> V,
    ) -> Result<Array<V>> {
        let dims = broadcast_dims(&self.dims, &other.dims)?;
        budget.admit::<V>(&dims)?;
        let (a, b) = (
            self.broadcast(budget, &dims)?,
            other.broadcast(budget, &dims)?,
        );
        let pairs = a.data.iter().zip(b.data.iter());
        Ok(Array::new(dims, pairs.map(|(&a, &b)| f(a, b)).collect()))
    }

    /// Joins arrays along `axis` into one of shape `dims`.
    pub(crate) fn concat(
        budget: &mut Budget,
        parts: &[Self],
        axis: usize,
        dims: Vec<usize>,
    ) -> Result<Self> {
        let mut data = Vec::with_capacity(budget.admit::<T>(&dims)?);
        for outer in 0..dims[..axis].iter().product() {
            for part in parts {
                let run: usize = part.dims[axis..].iter().product();
                data.extend_from_slice(&part.data[outer * run..][..run]);
            }
        }
        Ok(Self::new(dims, data))
    }
}

/// `dims` with leading axes of 1 up to `rank`.
pub(crate) fn with_rank(dims: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank.saturating_sub(dims.len())], dims].concat()
}

/// Repeats each axis of `from` until it is as long as that of `to`, which has the same rank.
pub(crate) fn stretch<'a>(from: &'a [usize], to: &[usize]) -> Selection<'a> {
    Selection::new(to.to_vec(), |axis, index| index.checked_rem(from[axis]))
}

/// The shape to which NumPy's rules broadcast both.
pub(crate) fn broadcast_dims(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let pairs = with_rank(a, b.len()).into_iter().zip(with_rank(b, a.len()));
    pairs
        .map(|pair| match pair {
            (1, other) | (other, 1) => Ok(other),
            (one, other) if one == other => Ok(one),
            _ => refuse!(Invalid, "shapes {a:?} and {b:?} do not broadcast"),
        })
        .collect()
}
