//! Evaluates the graph in floats.

mod convolution;
mod gradient;

use std::borrow::Cow;

use kiln_pim_machine::samples::Sample;
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::graph::{Graph, Node, Op, Reduction, Slide, TensorId, concat};
use crate::{Filters, ImportError};
pub use gradient::propagate_back;

/// Every tensor's elements, indexed by [`TensorId`], given those of each input port's tensor.
///
/// It runs on one thread, and gives the same bits every time on the same kind of processor.
///
/// # Panics
/// If `inputs` does not match the graph's ports in number and size.
pub fn evaluate(graph: &Graph, inputs: &[Vec<f32>]) -> Vec<Vec<f32>> {
    evaluate_with(graph, inputs, |_, _| {})
}

/// As [`evaluate`], but `observe` sees each tensor as soon as it is known, and may change it for
/// those that follow.
pub fn evaluate_with(
    graph: &Graph,
    inputs: &[Vec<f32>],
    mut observe: impl FnMut(TensorId, &mut [f32]),
) -> Vec<Vec<f32>> {
    assert_eq!(inputs.len(), graph.inputs.len(), "one input for each port");
    let mut tensors = vec![Vec::new(); graph.tensors.len()];
    for (port, values) in graph.inputs.iter().zip(inputs) {
        assert_eq!(
            values.len(),
            port.view.elements(),
            "the size of `{}`",
            port.name
        );
        tensors[port.tensor.index()].clone_from(values);
        observe(port.tensor, &mut tensors[port.tensor.index()]);
    }
    for node in &graph.nodes {
        let filters = convolution::filters(node);
        tensors[node.output.index()] =
            apply(graph, node, filters.as_ref(), &operands(node, &tensors));
        observe(node.output, &mut tensors[node.output.index()]);
    }
    tensors
}

/// A graph that is ready to run many samples, for which it holds a second copy of the weights.
pub struct FloatModel<'a> {
    graph: &'a Graph,
    /// By node.
    filters: Vec<Option<Filters<f32>>>,
}

impl<'a> FloatModel<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let filters = graph.nodes.iter().map(convolution::filters).collect();
        Self { graph, filters }
    }

    /// The model's outputs. Each tensor is dropped after its last reader.
    pub fn run(&self, sample: &Sample) -> Result<Sample, ImportError> {
        let graph = self.graph;
        let (mut tensors, mut reads_left) =
            (vec![Vec::new(); graph.tensors.len()], graph.reader_counts());
        for (port, values) in graph.inputs.iter().zip(graph.feed(sample)?) {
            tensors[port.tensor.index()] = values;
        }
        for (node, filters) in graph.nodes.iter().zip(&self.filters) {
            tensors[node.output.index()] =
                apply(graph, node, filters.as_ref(), &operands(node, &tensors));
            for input in node.inputs.iter().map(|it| it.source.index()) {
                reads_left[input] -= 1;
                if reads_left[input] == 0 {
                    tensors[input] = Vec::new();
                }
            }
        }
        Ok(graph.host.interface.finish(&graph.results(&tensors)))
    }
}

fn operands<'a>(node: &Node, tensors: &'a [Vec<f32>]) -> Vec<Cow<'a, [f32]>> {
    let inputs = node.inputs.iter();
    inputs
        .map(|it| it.view.read(&tensors[it.source.index()]))
        .collect()
}

fn apply(
    graph: &Graph,
    node: &Node,
    filters: Option<&Filters<f32>>,
    inputs: &[Cow<[f32]>],
) -> Vec<f32> {
    let shape = graph.shape(node.output);
    let slide = |windows| Slide::new(windows, &node.inputs[0].view.dims, shape);
    let rows = || inputs[0].chunks(node.inputs[0].view.row().0);
    match &node.op {
        Op::Conv(conv) => convolution::forward(conv, filters, slide(conv.windows), &inputs[0]),
        Op::MatMul => {
            let [m, n, k] = product_sizes(node, shape);
            let mut output = vec![0.0; shape.iter().product()];
            let pairs = inputs[0].chunks(m * k).zip(inputs[1].chunks(n * k));
            for ((a, b), result) in pairs.zip(output.chunks_mut(m * n)) {
                add_product(result, matrix(a, k), matrix(b, k).t());
            }
            output
        }
        &Op::Pool(Reduction::Sum, windows) => slide(windows).fold(&inputs[0], 0.0, |a, b| a + b),
        &Op::Pool(Reduction::Max, windows) => slide(windows).fold(&inputs[0], f32::MIN, f32::max),
        Op::Reduce(Reduction::Sum) => {
            let sum = |row: &[f32]| row.iter().map(|&x| f64::from(x)).sum::<f64>() as f32;
            rows().map(sum).collect()
        }
        Op::Reduce(Reduction::Max) => {
            let most = |row: &[f32]| row.iter().copied().fold(f32::MIN, f32::max);
            rows().map(most).collect()
        }
        Op::Linear { factors, offset } => {
            let mut sums = offset.expanded(shape);
            for (input, factors) in inputs.iter().zip(factors) {
                let mut term = input.to_vec();
                factors.apply(shape, &mut term, |x, factor| *x *= factor);
                sums.iter_mut().zip(term).for_each(|(sum, x)| *sum += x);
            }
            sums
        }
        Op::Multiply => (inputs[0].iter().zip(&*inputs[1]))
            .map(|(a, b)| a * b)
            .collect(),
        Op::Clip { min, max } => inputs[0].iter().map(|x| x.clamp(*min, *max)).collect(),
        Op::Function(function) => function.map(&inputs[0]),
        Op::Concat { axis } => concat(inputs, shape[..*axis].iter().product()),
    }
}

/// The `m`, `n` and `k` of an [`Op::MatMul`] whose output has this shape.
fn product_sizes(node: &Node, shape: &[usize]) -> [usize; 3] {
    let rank = shape.len();
    [
        shape[rank - 2],
        shape[rank - 1],
        node.inputs[0].view.row().0,
    ]
}

pub(crate) fn matrix(values: &[f32], columns: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((values.len() / columns, columns), values).expect("it has whole rows")
}

pub(crate) fn add_product(sums: &mut [f32], a: ArrayView2<f32>, b: ArrayView2<f32>) {
    let sums = ArrayViewMut2::from_shape((a.nrows(), b.ncols()), sums);
    general_mat_mul(
        1.0,
        &a,
        &b,
        1.0,
        &mut sums.expect("it has the product's size"),
    );
}
