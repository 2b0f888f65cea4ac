//! Matrix products. One with constant weights is a convolution of 1 x 1.

use super::array::{Array, broadcast_dims, with_rank};
use super::lowering::Lowering;
use super::value::{Live, Value};
use crate::error::{Result, refuse};
use crate::evaluate::{add_product, matrix};
use crate::graph::{Conv, Op, Operand, View, Window};

impl Lowering {
    /// As NumPy's `matmul`.
    pub(crate) fn mat_mul(&mut self, a: &Value, b: &Value) -> Result<Value> {
        // A vector stands for a matrix of one row on the left, or of one column on the right.
        let (left, right) = match (a.dims(), b.dims()) {
            ([], _) | (_, []) => refuse!(Invalid, "an operand is a scalar"),
            (left, &[len]) => (a.reshaped(with_rank(left, 2)), b.reshaped(vec![1, len])),
            (left, _) => (a.reshaped(with_rank(left, 2)), self.flip(b)?),
        };
        let product = self.rows_by_rows(&left, &right)?;
        let mut dims = product.dims().to_vec();
        if a.dims().len() == 1 {
            dims.remove(dims.len() - 2);
        }
        if b.dims().len() == 1 {
            dims.pop();
        }
        Ok(product.reshaped(dims))
    }

    /// `a` times the transpose of `b`. Both have at least two axes.
    pub(crate) fn rows_by_rows(&mut self, a: &Value, b: &Value) -> Result<Value> {
        let [(a_stack, [m, k]), (b_stack, [n, depth])] = [a, b].map(|value| {
            let (stack, matrix) = value.dims().split_at(value.dims().len() - 2);
            (stack, [matrix[0], matrix[1]])
        });
        if k != depth || a.dims().contains(&0) || b.dims().contains(&0) {
            refuse!(
                Invalid,
                "its operands are empty or do not match: the inner sizes are {k} and {depth}"
            );
        }
        let stack = broadcast_dims(a_stack, b_stack)?;
        let [a_dims, b_dims, dims] = [[m, k], [n, k], [m, n]].map(|it| [&*stack, &it].concat());
        for dims in [&a_dims, &b_dims, &dims] {
            self.budget.count(dims)?;
        }
        match (a.is_constant(), b.is_constant()) {
            (true, true) => {
                let a = self.broadcast(a, &a_dims)?.floats(&mut self.budget)?;
                let b = self.broadcast(b, &b_dims)?.floats(&mut self.budget)?;
                let mut sums = vec![0.0; self.budget.admit::<f32>(&dims)?];
                let pairs = a.data.chunks(m * k).zip(b.data.chunks(n * k));
                for ((a, b), sums) in pairs.zip(sums.chunks_mut(m * n)) {
                    add_product(sums, matrix(a, k), matrix(b, k).t());
                }
                Ok(Value::Floats(Array::new(dims, sums)))
            }
            (true, false) => {
                let transposed = self.rows_by_rows(b, a)?;
                self.flip(&transposed)
            }
            (false, true) => {
                let weights = b.floats(&mut self.budget)?;
                let data = self.broadcast(a, &a_dims)?;
                let product = match weights.data.len() == n * k {
                    true => self.project(&data, &weights)?,
                    false => self
                        .project_stack(&data, weights.reshaped(with_rank(b.dims(), dims.len())))?,
                };
                Ok(product.reshaped(dims))
            }
            (false, false) => {
                let rank = dims.len();
                let kept = Vec::from_iter((0..rank).filter(|&at| dims[at] > 1 || at + 2 >= rank));
                let mut inputs = Vec::new();
                for (value, dims) in [(a, a_dims), (b, b_dims)] {
                    let Operand { source, view } = self.operand(value)?;
                    let view = view.broadcast(&dims).permuted(&kept);
                    inputs.push(self.with_whole_rows(Operand { source, view })?);
                }
                let shape = View::whole(&dims).permuted(&kept).dims;
                let product = self.add_node(Op::MatMul, inputs, &shape)?;
                Ok(Live::new(product.source, View::whole(&dims)).into())
            }
        }
    }

    /// Each row of `data` times each row of one matrix. The data is read as it lies in memory, and
    /// the weights are reordered to suit, so a flattened image needs no copy.
    fn project(&mut self, data: &Value, weights: &Array<f32>) -> Result<Value> {
        let depth = weights.dims[weights.dims.len() - 1];
        let outputs = weights.data.len() / depth;
        let own = self.live(data)?.operand;
        let starts_row = |dims: &[usize]| {
            (0..dims.len()).rfind(|&axis| dims[axis..].iter().product::<usize>() == depth)
        };
        let Operand { source, view } = match starts_row(&own.view.dims) {
            Some(_) => own,
            None => self.operand(data)?,
        };
        let split = starts_row(&view.dims).unwrap_or(0);
        let (outer, inner): (Vec<_>, Vec<_>) = view
            .memory_order()
            .into_iter()
            .partition(|&axis| axis < split);
        let within_row = Vec::from_iter(inner.iter().map(|axis| axis - split));
        let row_order = View::whole(&view.dims[split..]).permuted(&within_row);
        let mut filters = Vec::with_capacity(self.budget.admit::<f32>(&weights.dims)?);
        for row in weights.data.chunks(depth) {
            filters.extend_from_slice(&row_order.read(row));
        }

        let stored = view.permuted(&[&*outer, &inner].concat());
        let image = match *self.graph.shape(source) {
            ref shape @ [batch, height, width, channels]
                if channels == depth && stored.is_all_of(shape) =>
            {
                [batch, height, width, depth]
            }
            _ => [1, view.elements() / depth, 1, depth],
        };
        let result_dims = [&stored.dims[..split], &[outputs]].concat();
        let input = Operand {
            source,
            view: stored,
        };
        let product = self.dense(&input, image, 1, filters)?;
        let view = View::whole(&result_dims).unpermuted(&[&*outer, &[split]].concat());
        Ok(Live::new(product.source, view).into())
    }

    /// A stack of matrices is a grouped convolution. `weights` has the rank of `data`.
    fn project_stack(&mut self, data: &Value, weights: Array<f32>) -> Result<Value> {
        let Operand { source, view } = self.operand(data)?;
        let rank = view.dims.len();
        let (stacked, shared): (Vec<_>, Vec<_>) =
            (0..rank - 1).partition(|&axis| axis < rank - 2 && weights.dims[axis] > 1);
        let order = [&*shared, &stacked, &[rank - 1]].concat();
        let groups: usize = weights.dims[..rank - 2].iter().product();
        let (view, channels) = (view.permuted(&order), groups * weights.dims[rank - 1]);
        let image = [1, view.elements() / channels, 1, channels];
        let result_dims = [&view.dims[..rank - 1], &[weights.dims[rank - 2]]].concat();
        let product = self.dense(&Operand { source, view }, image, groups, weights.into_vec())?;
        Ok(Live::new(product.source, View::whole(&result_dims).unpermuted(&order)).into())
    }

    fn dense(
        &mut self,
        input: &Operand,
        mut image: [usize; 4],
        groups: usize,
        weights: Vec<f32>,
    ) -> Result<Operand> {
        let input = self.reshaped(input, &image)?;
        let input = self.with_whole_rows(input)?;
        image[3] = weights.len() / (image[3] / groups);
        let conv = Conv {
            windows: [Window::covering(1); 2],
            groups,
            weights,
            bias: vec![0.0; image[3]],
        };
        self.add_node(Op::Conv(conv), vec![input], &image)
    }
}
