//! Constants that go with a tensor, such as a factor for each channel.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::view::View;

/// An array that broadcasts to its tensor's shape, as in NumPy. It keeps only the axes along which
/// it varies, so one number for each channel costs no more than that.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Table<T> {
    /// Without leading 1s.
    dims: Vec<usize>,
    values: Arc<[T]>,
}

impl<T: Copy + PartialEq> Table<T> {
    /// # Panics
    /// If `values` does not fill `dims`.
    pub fn new(dims: &[usize], mut values: Vec<T>) -> Self {
        assert_eq!(values.len(), dims.iter().product::<usize>());
        let mut dims = dims.to_vec();
        for axis in 0..dims.len() {
            let inner: usize = dims[axis + 1..].iter().product();
            let blocks = || values.chunks(dims[axis] * inner);
            let repeats = |block: &[T]| block[inner..] == block[..block.len() - inner];
            if dims[axis] > 1 && blocks().all(repeats) {
                values = blocks().flat_map(|it| &it[..inner]).copied().collect();
                dims[axis] = 1;
            }
        }
        Self {
            dims: dims.into_iter().skip_while(|&size| size == 1).collect(),
            values: values.into(),
        }
    }

    pub fn scalar(value: T) -> Self {
        Self::new(&[], vec![value])
    }

    /// One value for each index of the last axis.
    pub fn per_channel(values: Vec<T>) -> Self {
        Self::new(&[values.len()], values)
    }

    /// What `view` reads of `array`.
    pub fn of_view(array: &[T], view: &View) -> Self {
        let distinct = view.without_repeats();
        Self::new(&distinct.dims, distinct.read(array).into_owned())
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Its value, if it has only one.
    pub fn uniform(&self) -> Option<T> {
        self.dims.is_empty().then(|| self.values[0])
    }

    /// Whether it varies along no axis but the last.
    pub fn is_per_channel(&self) -> bool {
        self.dims.len() <= 1
    }

    /// Of a table that [is per channel](Self::is_per_channel).
    pub fn of_channel(&self, channel: usize) -> T {
        self.values[channel % self.values.len()]
    }

    /// How a tensor of this shape reads [`Self::values`].
    pub fn view(&self, shape: &[usize]) -> View {
        View::whole(&self.dims).broadcast(shape)
    }

    /// A value for each element of a tensor of this shape.
    pub fn expanded(&self, shape: &[usize]) -> Vec<T> {
        self.view(shape).read(&self.values).into_owned()
    }

    /// The table that goes with `view` of a tensor of this shape.
    pub fn through(&self, view: &View, shape: &[usize]) -> Self {
        if self.dims.is_empty() || view.is_identity(shape) {
            return self.clone();
        }
        let period = self.expanded(&shape[shape.len() - self.dims.len()..]);
        let mut distinct = view.clone();
        for (size, stride) in distinct.dims.iter_mut().zip(&view.strides) {
            if stride.unsigned_abs().is_multiple_of(period.len()) {
                *size = 1;
            }
        }
        let mut values = Vec::with_capacity(distinct.elements());
        distinct.for_each(|at| values.push(period[at % period.len()]));
        Self::new(&distinct.dims, values)
    }

    pub fn map<U: Copy + PartialEq>(&self, f: impl Fn(T) -> U) -> Table<U> {
        Table::new(&self.dims, self.values.iter().map(|&x| f(x)).collect())
    }

    /// Both must go with one tensor.
    pub fn zip<U, V>(&self, other: &Table<U>, f: impl Fn(T, U) -> V) -> Table<V>
    where
        U: Copy + PartialEq,
        V: Copy + PartialEq,
    {
        let dims = common_dims([&*self.dims, &other.dims]);
        let pairs = self.expanded(&dims).into_iter().zip(other.expanded(&dims));
        Table::new(&dims, pairs.map(|(a, b)| f(a, b)).collect())
    }

    /// Combines all of each channel's values, which gives a table that is per channel.
    pub fn fold_channels(&self, combine: impl Fn(T, T) -> T) -> Self {
        let mut rows = self.values.chunks(self.dims.last().copied().unwrap_or(1));
        let mut results = rows.next().unwrap_or_default().to_vec();
        for row in rows {
            for (result, &value) in results.iter_mut().zip(row) {
                *result = combine(*result, value);
            }
        }
        Self::per_channel(results)
    }

    /// The table of a tensor that joins others along `axis`, given each one's table and shape.
    pub fn concat(parts: &[(Self, &[usize])], axis: usize) -> Self {
        let mut dims = vec![1; parts[0].1.len()];
        dims = common_dims(parts.iter().map(|it| it.0.dims()).chain([&*dims]));
        let expand = |(table, shape): &(Self, &[usize])| {
            dims[axis] = shape[axis];
            table.expanded(&dims)
        };
        let expanded = Vec::from_iter(parts.iter().map(expand));
        dims[axis] = parts.iter().map(|it| it.1[axis]).sum();
        Self::new(&dims, concat(&expanded, dims[..axis].iter().product()))
    }

    /// Calls `f` with each element of a tensor of this shape, and its constant.
    #[inline]
    pub fn apply<U>(&self, shape: &[usize], elements: &mut [U], f: impl Fn(&mut U, T)) {
        if let Some(value) = self.uniform() {
            return elements.iter_mut().for_each(|it| f(it, value));
        }
        let view = self.view(shape);
        let (len, stride) = view.row();
        let mut starts = Vec::with_capacity(elements.len() / len);
        view.for_each_row(|start| starts.push(start));
        for (row, start) in elements.chunks_mut(len).zip(starts) {
            let values = &self.values[start..];
            match stride {
                0 => row.iter_mut().for_each(|it| f(it, values[0])),
                _ => (row.iter_mut().zip(values)).for_each(|(it, &value)| f(it, value)),
            }
        }
    }
}

fn common_dims<'a>(all: impl IntoIterator<Item = &'a [usize]>) -> Vec<usize> {
    let mut reversed = Vec::new();
    for dims in all {
        reversed.resize(reversed.len().max(dims.len()), 1);
        for (common, &size) in reversed.iter_mut().zip(dims.iter().rev()) {
            *common = size.max(*common);
        }
    }
    reversed.reverse();
    reversed
}

/// Joins row-major arrays along an axis, before which they each have `outer` blocks.
pub fn concat<T: Copy>(parts: &[impl AsRef<[T]>], outer: usize) -> Vec<T> {
    let mut joined = Vec::with_capacity(parts.iter().map(|it| it.as_ref().len()).sum());
    for block in 0..outer {
        for part in parts.iter().map(AsRef::as_ref) {
            let len = part.len() / outer;
            joined.extend_from_slice(&part[block * len..][..len]);
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_axes_that_vary_are_kept() {
        let table = Table::new(&[2, 2, 2], vec![1, 1, 2, 2, 1, 1, 2, 2]);
        assert_eq!((table.dims(), table.values()), (&[2, 1][..], &[1, 2][..]));
        let sums = table.zip(&Table::per_channel(vec![10, 20]), |a, b| a + b);
        assert_eq!(sums.expanded(&[1, 2, 2]), [11, 21, 12, 22]);
    }

    #[test]
    fn a_table_follows_its_tensor_through_a_view() {
        let (shape, table) = ([5, 6], Table::per_channel(vec![0, 1, 2, 3, 4, 5]));
        let heads = View::whole(&[5, 2, 3]).permuted(&[1, 0, 2]);
        let moved = table.through(&heads, &shape);
        assert_eq!(moved.dims(), [2, 1, 3]);
        assert_eq!(
            moved.expanded(&heads.dims),
            *heads.read(&table.expanded(&shape))
        );
    }

    #[test]
    fn tables_join_along_any_axis() {
        let (first, rest) = (Table::scalar(9), Table::per_channel(vec![1, 2]));
        let joined = Table::concat(&[(first, &[1, 2]), (rest, &[2, 2])], 0);
        assert_eq!(joined.expanded(&[3, 2]), [9, 9, 1, 2, 1, 2]);
    }
}
