//! Sums and maxima over axes. The innermost in memory are reduced along rows, and the others by a
//! pool, which leaves the data where it is.

use super::array::Array;
use super::lowering::Lowering;
use super::value::{Live, Value};
use crate::error::{Result, refuse};
use crate::graph::{Op, Operand, Reduction, View, Window};

impl Lowering {
    /// The reduced axes remain, with a size of 1.
    pub(crate) fn reduce(
        &mut self,
        value: &Value,
        axes: &[usize],
        reduction: Reduction,
    ) -> Result<Value> {
        if value.is_constant() {
            return match reduction {
                Reduction::Sum => self.fold(value, axes, i64::checked_add, |a, b| a + b),
                Reduction::Max => self.fold(value, axes, |a, b| Some(a.max(b)), f32::max),
            };
        }
        let Operand { source, view } = self.operand(value)?;
        let mut order = view.memory_order();
        // Axes of 1 go outermost, so that they part no others.
        order.sort_by_key(|&axis| view.dims[axis] > 1);
        let is_reduced = |axis: &usize| axes.contains(axis) && view.dims[*axis] > 1;
        let row = order.len() - order.iter().rev().take_while(|it| is_reduced(it)).count();
        let (pooled, input) = (
            order[..row].iter().rposition(is_reduced),
            Operand {
                source,
                view: view.permuted(&order),
            },
        );

        let result = match pooled {
            None if row == order.len() => return Ok(value.clone()),
            None => self.along_rows(input, row, reduction)?,
            Some(last) => {
                let (reduced, kept): (Vec<_>, Vec<_>) =
                    order[..=last].iter().partition(|it| is_reduced(it));
                let spans = [kept.len(), reduced.len()];
                order = [&*kept, &reduced, &order[last + 1..]].concat();
                let view = view.permuted(&order);
                self.by_pool(Operand { source, view }, spans, reduction)?
            }
        };
        let result = Live::new(result.source, result.view.unpermuted(&order));
        self.reduce(&result.into(), axes, reduction)
    }

    pub(crate) fn mean(&mut self, value: &Value, axes: &[usize]) -> Result<Value> {
        let count: usize = axes.iter().map(|&axis| value.dims()[axis]).product();
        let sum = self.reduce(value, axes, Reduction::Sum)?;
        self.affine(&sum, 1.0 / count as f32, 0.0)
    }

    /// Reduces the axes from `row` on.
    fn along_rows(&mut self, input: Operand, row: usize, reduction: Reduction) -> Result<Operand> {
        let mut dims = input.view.dims.clone();
        let length: usize = dims[row..].iter().product();
        let mut shape = match self.graph.shape(input.source) {
            own if input.view.is_all_of(own) && own.last() == Some(&length) => own.to_vec(),
            _ => dims[..row]
                .iter()
                .copied()
                .filter(|&size| size > 1)
                .chain([length])
                .collect(),
        };
        let input = self.reshaped(&input, &shape)?;
        shape.splice(shape.len() - 1.., [1]);
        dims[row..].fill(1);
        let source = self
            .add_node(Op::Reduce(reduction), vec![input], &shape)?
            .source;
        let view = View::whole(&dims);
        Ok(Operand { source, view })
    }

    /// Keeps so many leading axes, reduces so many after them, and keeps the rest.
    fn by_pool(
        &mut self,
        input: Operand,
        [kept, reduced]: [usize; 2],
        reduction: Reduction,
    ) -> Result<Operand> {
        let mut dims = input.view.dims.clone();
        let size = |dims: &[usize]| dims.iter().product::<usize>();
        let (batch, channels) = (size(&dims[..kept]), size(&dims[kept + reduced..]));
        let (height, width) = match *self.graph.shape(input.source) {
            ref own @ [n, height, width, c]
                if input.view.is_all_of(own) && (n, c) == (batch, channels) =>
            {
                (height, width)
            }
            _ => (dims[kept], size(&dims[kept + 1..kept + reduced])),
        };
        let input = self.reshaped(&input, &[batch, height, width, channels])?;
        let op = Op::Pool(reduction, [height, width].map(Window::covering));
        let source = self
            .add_node(op, vec![input], &[batch, 1, 1, channels])?
            .source;
        dims[kept..kept + reduced].fill(1);
        let view = View::whole(&dims);
        Ok(Operand { source, view })
    }

    /// Reduces a constant. The axes remain, with a size of 1.
    pub(crate) fn fold(
        &mut self,
        value: &Value,
        axes: &[usize],
        on_ints: fn(i64, i64) -> Option<i64>,
        on_floats: fn(f32, f32) -> f32,
    ) -> Result<Value> {
        fn rows<T: Copy>(
            array: &Array<T>,
            dims: Vec<usize>,
            combine: impl Fn(T, T) -> Option<T>,
        ) -> Result<Array<T>> {
            let length = array.data.len() / dims.iter().product::<usize>();
            let row = |row: &[T]| row[1..].iter().try_fold(row[0], |a, &b| combine(a, b));
            match array.data.chunks(length).map(row).collect() {
                Some(results) => Ok(Array::new(dims, results)),
                None => refuse!(Invalid, "its integer result overflows"),
            }
        }
        let mut dims = value.dims().to_vec();
        if dims.contains(&0) {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        }
        let (reduced, kept): (Vec<_>, Vec<_>) = (0..dims.len()).partition(|it| axes.contains(it));
        axes.iter().for_each(|&axis| dims[axis] = 1);
        match self.transpose(value, &[kept, reduced].concat())? {
            Value::Ints(array) => rows(&array, dims, on_ints).map(Value::Ints),
            other => {
                let floats = other.floats(&mut self.budget)?;
                rows(&floats, dims, |a, b| Some(on_floats(a, b))).map(Value::Floats)
            }
        }
    }
}
