//! Backpropagation, which shows how far an error in each tensor moves the outputs.

use std::borrow::Cow;

use super::{add_product, convolution, matrix, operands, product_sizes};
use crate::graph::{Graph, Node, Op, Operand, Reduction, Slide, View};

/// Carries a gradient for each output port's tensor back to the inputs. `tensors` are the values
/// that [`evaluate`](super::evaluate) gave.
///
/// `observe` sees each node with one of its inputs, and the gradient that flows into that view.
pub fn propagate_back(
    graph: &Graph,
    tensors: &[Vec<f32>],
    at_outputs: Vec<Vec<f32>>,
    mut observe: impl FnMut(&Node, &Operand, &[f32]),
) {
    let mut gradients = vec![Vec::new(); tensors.len()];
    for (port, gradient) in graph.outputs.iter().zip(at_outputs) {
        let whole = View::whole(graph.shape(port.tensor));
        accumulate(
            &mut gradients[port.tensor.index()],
            &whole,
            gradient,
            whole.elements(),
        );
    }
    for node in graph.nodes.iter().rev() {
        let gradient = std::mem::take(&mut gradients[node.output.index()]);
        let (inputs, output) = (operands(node, tensors), &tensors[node.output.index()]);
        for (k, operand) in node.inputs.iter().enumerate() {
            let flow = backward(graph, node, k, &inputs, output, &gradient);
            observe(node, operand, &flow);
            let source = operand.source.index();
            accumulate(
                &mut gradients[source],
                &operand.view,
                flow,
                tensors[source].len(),
            );
        }
    }
}

fn accumulate(sums: &mut Vec<f32>, view: &View, flow: Vec<f32>, len: usize) {
    if sums.is_empty() && view.is_all_of(&[len]) {
        *sums = flow;
        return;
    }
    sums.resize(len, 0.0);
    let mut flow = flow.into_iter();
    view.for_each(|at| sums[at] += flow.next().unwrap_or(0.0));
}

/// The gradient at input number `k`.
fn backward(
    graph: &Graph,
    node: &Node,
    k: usize,
    inputs: &[Cow<[f32]>],
    output: &[f32],
    gradient: &[f32],
) -> Vec<f32> {
    let (shape, input, view) = (graph.shape(node.output), &*inputs[k], &node.inputs[k].view);
    let times = |slopes: &[f32]| gradient.iter().zip(slopes).map(|(g, x)| g * x).collect();
    let mut flow = vec![0.0; input.len()];
    match &node.op {
        Op::Conv(conv) => {
            let slide = Slide::new(conv.windows, &view.dims, shape);
            flow = convolution::backward(conv, slide, gradient);
        }
        Op::MatMul => {
            let [m, n, depth] = product_sizes(node, shape);
            let [own, other] = if k == 0 { [m, n] } else { [n, m] };
            let pairs = gradient
                .chunks(m * n)
                .zip(inputs[1 - k].chunks(other * depth));
            for ((gradient, other), flow) in pairs.zip(flow.chunks_mut(own * depth)) {
                let gradient = matrix(gradient, n);
                let gradient = if k == 0 {
                    gradient
                } else {
                    gradient.reversed_axes()
                };
                add_product(flow, gradient, matrix(other, depth));
            }
        }
        &Op::Pool(reduction, windows) => {
            let (slide, channels) = (Slide::new(windows, &view.dims, shape), shape[3]);
            let pixels = gradient.chunks(channels).zip(output.chunks(channels));
            for (pixel, (gradient, output)) in pixels.enumerate() {
                slide.for_each_tap(pixel, |_, under| {
                    let under =
                        (flow[under * channels..].iter_mut()).zip(&input[under * channels..]);
                    for ((flow, x), (g, y)) in under.zip(gradient.iter().zip(output)) {
                        *flow += if reduction == Reduction::Sum || x == y {
                            *g
                        } else {
                            0.0
                        };
                    }
                });
            }
        }
        &Op::Reduce(reduction) => {
            let rows = flow
                .chunks_mut(view.row().0)
                .zip(input.chunks(view.row().0));
            for ((flow, row), (g, y)) in rows.zip(gradient.iter().zip(output)) {
                match (reduction, row.iter().position(|x| x == y)) {
                    (Reduction::Max, Some(at)) => flow[at] = *g,
                    _ => flow.fill(*g),
                }
            }
        }
        Op::Linear { factors, .. } => {
            flow.copy_from_slice(gradient);
            factors[k].apply(shape, &mut flow, |g, factor| *g *= factor);
        }
        Op::Multiply => flow = times(&inputs[1 - k]),
        Op::Clip { .. } => {
            for ((flow, g), (x, y)) in flow.iter_mut().zip(gradient).zip(input.iter().zip(output)) {
                *flow = if x == y { *g } else { 0.0 };
            }
        }
        Op::Function(function) => {
            let largest = input
                .iter()
                .fold(f32::MIN_POSITIVE, |most, x| x.abs().max(most));
            let near = Vec::from_iter(input.iter().map(|x| x + 1e-3 * x.abs() + 1e-6 * largest));
            let rises = function
                .map(&near)
                .into_iter()
                .zip(output)
                .map(|(a, b)| a - b);
            let slopes = rises
                .zip(near.iter().zip(input))
                .map(|(rise, (a, b))| rise / (a - b));
            flow = times(&Vec::from_iter(
                slopes.map(|it| if it.is_finite() { it } else { 0.0 }),
            ));
        }
        &Op::Concat { axis } => {
            let start = node.inputs[..k].iter().map(|it| it.view.dims[axis]).sum();
            let part = View::whole(shape).stepped(axis, start, 1, view.dims[axis]);
            flow = part.read(gradient).into_owned();
        }
    }
    flow
}
