//! Picking and joining elements. On the chip, what is evenly spaced is a view, and the rest is a
//! concatenation of such views.

use super::array::{Array, Selection, stretch, with_rank};
use super::lowering::Lowering;
use super::value::{Live, Value};
use crate::error::{Result, refuse};
use crate::graph::{Op, Operand, Table, View};

impl Lowering {
    /// Moves any value's elements. Positions that the selection leaves open take `fill`.
    pub(crate) fn select(
        &mut self,
        value: &Value,
        selection: &Selection,
        fill: f32,
    ) -> Result<Value> {
        let budget = &mut self.budget;
        match value {
            Value::Floats(array) => {
                return array.select(budget, selection, fill).map(Value::Floats);
            }
            Value::Ints(array) => {
                return array
                    .select(budget, selection, fill as i64)
                    .map(Value::Ints);
            }
            _ if budget.count(&selection.dims)? == 0 => {
                return Ok(Value::Floats(Array::new(
                    selection.dims.clone(),
                    Vec::new(),
                )));
            }
            _ => {}
        }
        let Operand { source, view } = self.operand(value)?;
        let mut picked = Value::from(Live::new(source, view.permuted(&selection.source_axes)));
        // Axes that shrink go first, so that less is copied for the others.
        let mut axes = Vec::from_iter(0..selection.dims.len());
        axes.sort_by_key(|&axis| selection.dims[axis] >= picked.dims()[axis]);
        for axis in axes {
            let positions =
                (0..selection.dims[axis]).map(|index| (selection.position)(axis, index));
            picked = self.take(&picked, axis, &Vec::from_iter(positions), fill)?;
        }
        Ok(picked.typed(value.is_integer()))
    }

    fn take(
        &mut self,
        value: &Value,
        axis: usize,
        mut positions: &[Option<usize>],
        fill: f32,
    ) -> Result<Value> {
        let mut dims = value.dims().to_vec();
        if value.is_constant() {
            dims[axis] = positions.len();
            return self.broadcast(&fill.into(), &dims);
        }
        let Operand { source, view } = self.operand(value)?;
        let mut pieces = Vec::new();
        while let Some(&first) = positions.first() {
            let step = match (first, positions.get(1)) {
                (Some(first), Some(&Some(second))) => second as isize - first as isize,
                _ => 1,
            };
            let nth = |n: usize| first.map(|first| first.wrapping_add_signed(n as isize * step));
            dims[axis] = (0..positions.len())
                .take_while(|&n| positions[n] == nth(n))
                .count();
            pieces.push(match first {
                Some(first) => {
                    Live::new(source, view.stepped(axis, first, step, dims[axis])).into()
                }
                None => self.broadcast(&fill.into(), &dims)?,
            });
            positions = &positions[dims[axis]..];
        }
        self.concat(&Vec::from_iter(&pieces), axis)
    }

    pub(crate) fn transpose(&mut self, value: &Value, permutation: &[usize]) -> Result<Value> {
        if permutation.is_sorted() {
            return Ok(value.clone());
        }
        self.select(value, &Selection::transpose(value.dims(), permutation), 0.0)
    }

    /// Swaps the last two axes.
    pub(crate) fn flip(&mut self, value: &Value) -> Result<Value> {
        let rank = value.dims().len();
        let mut permutation = Vec::from_iter(0..rank);
        permutation.swap(rank - 2, rank - 1);
        self.transpose(value, &permutation)
    }

    /// `len` positions of an axis, from `start` on.
    pub(crate) fn slice(
        &mut self,
        value: &Value,
        axis: usize,
        start: usize,
        len: usize,
    ) -> Result<Value> {
        let mut dims = value.dims().to_vec();
        dims[axis] = len;
        let position = |at, index| Some(if at == axis { start + index } else { index });
        self.select(value, &Selection::new(dims, position), 0.0)
    }

    /// `dims` must be a shape to which the value broadcasts.
    pub(crate) fn broadcast(&mut self, value: &Value, dims: &[usize]) -> Result<Value> {
        let own = with_rank(value.dims(), dims.len());
        let value = value.reshaped(own.clone());
        if own == dims {
            return Ok(value);
        }
        self.select(&value, &stretch(&own, dims), 0.0)
    }

    /// There is at least one part.
    pub(crate) fn concat(&mut self, parts: &[&Value], axis: usize) -> Result<Value> {
        let mut dims = parts[0].dims().to_vec();
        for part in &parts[1..] {
            let (first, own) = (parts[0].dims(), part.dims());
            let agrees = |at: usize| at == axis || own[at] == first[at];
            if own.len() != first.len() || !(0..own.len()).all(agrees) {
                refuse!(
                    Invalid,
                    "shapes {first:?} and {own:?} cannot be joined along axis {axis}"
                );
            }
            dims[axis] += own[axis];
        }
        self.budget.count(&dims)?;
        if let Some(whole) = parts.iter().find(|part| part.dims() == dims) {
            return Ok((*whole).clone());
        }
        let ints = parts.iter().map(|part| match part {
            Value::Ints(array) => Some(array.clone()),
            _ => None,
        });
        if let Some(ints) = ints.collect::<Option<Vec<_>>>() {
            return Array::concat(&mut self.budget, &ints, axis, dims).map(Value::Ints);
        }
        let computed = parts.iter().filter(|part| !part.is_constant());
        let Some(main) = computed.max_by_key(|part| part.dims()[axis]) else {
            let floats = parts.iter().map(|part| part.floats(&mut self.budget));
            let floats = floats.collect::<Result<Vec<_>>>()?;
            return Array::concat(&mut self.budget, &floats, axis, dims).map(Value::Floats);
        };
        Ok(self
            .join(parts, main, axis, &dims)?
            .typed(main.is_integer()))
    }

    /// The result stores its axes in the order that `main` does.
    fn join(
        &mut self,
        parts: &[&Value],
        main: &Value,
        axis: usize,
        dims: &[usize],
    ) -> Result<Value> {
        let main = self.operand(main)?;
        let mut view = main.view.clone();
        // A repeated axis has no place in memory, so it goes outermost.
        view.strides
            .iter_mut()
            .filter(|it| **it == 0)
            .for_each(|it| *it = isize::MAX);
        let order = view.memory_order();
        let is_image = dims.len() == 4 && self.graph.shape(main.source).len() == 4;
        let kept = Vec::from_iter(order.iter().copied().filter(|&at| is_image || dims[at] > 1));
        let mut inputs = Vec::new();
        for part in parts.iter().filter(|part| part.dims()[axis] > 0) {
            inputs.push(if part.is_constant() {
                let array = part.floats(&mut self.budget)?;
                let view = View::whole(&array.dims).permuted(&kept);
                let offset = Table::of_view(&array.data, &view);
                let factors = Vec::new();
                self.add_node(Op::Linear { factors, offset }, Vec::new(), &view.dims)?
            } else {
                let Operand { source, view } = self.operand(part)?;
                let view = view.permuted(&kept);
                Operand { source, view }
            });
        }
        let whole = View::whole(dims);
        let axis = kept.iter().position(|&at| at == axis).unwrap_or(0);
        let joined = self.add_node(Op::Concat { axis }, inputs, &whole.permuted(&kept).dims)?;
        let view = View::whole(&whole.permuted(&order).dims).unpermuted(&order);
        Ok(Live::new(joined.source, view).into())
    }
}
