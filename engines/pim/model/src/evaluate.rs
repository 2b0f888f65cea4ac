//! Evaluates the graph in floats, for calibration.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView1, ArrayView2, s};

use crate::graph::{Conv, Graph, Node, Op, Shape, Source, TensorId, Window};

/// Floats in one band of unrolled windows: small enough for the cache, and large enough to
/// repay packing the weights.
const BAND_FLOATS: usize = 1 << 20;

/// Every tensor's elements, indexed by [`TensorId`], given those of each
/// input port. All are in stored order.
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
        let elements = graph.shape(port.tensor).elements();
        assert_eq!(values.len(), elements, "the size of `{}`", port.name);
        tensors[port.tensor.index()].clone_from(values);
        observe(port.tensor, &mut tensors[port.tensor.index()]);
    }
    for node in &graph.nodes {
        let inputs: Vec<&[f32]> = node.inputs.iter().map(|id| &*tensors[id.index()]).collect();
        tensors[node.output.index()] = apply(graph, node, &inputs);
        observe(node.output, &mut tensors[node.output.index()]);
    }
    tensors
}

fn apply(graph: &Graph, node: &Node, inputs: &[&[f32]]) -> Vec<f32> {
    let to = graph.shape(node.output);
    let map = |f: &dyn Fn(f32) -> f32| inputs[0].iter().map(|&x| f(x)).collect();
    let slide = |rows: &Window, columns: &Window| SlidingWindow {
        rows: *rows,
        columns: *columns,
        input: inputs[0],
        from: graph.shape(node.inputs[0]),
        to,
    };
    match &node.op {
        Op::Conv(conv) => slide(&conv.rows, &conv.columns).convolve(conv),
        Op::MaxPool { rows, columns } => slide(rows, columns).fold(f32::NEG_INFINITY, f32::max),
        Op::AveragePool {
            rows,
            columns,
            divisors,
        } => {
            let mut sums = slide(rows, columns).fold(0.0, |sum, x| sum + x);
            for (pixel, &divisor) in sums.chunks_mut(to.channels).zip(divisors.iter().cycle()) {
                pixel.iter_mut().for_each(|sum| *sum /= divisor as f32);
            }
            sums
        }
        Op::Linear { factors, offset } => {
            let mut sums: Vec<f32> = offset.iter().copied().cycle().take(to.elements()).collect();
            for (input, factors) in inputs.iter().zip(factors) {
                for ((sum, x), factor) in sums.iter_mut().zip(*input).zip(factors.iter().cycle()) {
                    *sum += x * factor;
                }
            }
            sums
        }
        Op::Multiply => std::iter::zip(inputs[0], inputs[1])
            .map(|(a, b)| a * b)
            .collect(),
        Op::Clip { min, max } => inputs[0].iter().map(|x| x.max(*min).min(*max)).collect(),
        Op::LeakyRelu { slope } => map(&|x| if x < 0.0 { x * slope } else { x }),
        Op::Sigmoid => map(&|x| 1.0 / (1.0 + (-x).exp())),
        Op::Tanh => map(&f32::tanh),
        Op::Concat => {
            let pixels = to.height * to.width;
            let mut joined = Vec::with_capacity(to.elements());
            for pixel in 0..pixels {
                for input in inputs {
                    let channels = input.len() / pixels;
                    joined.extend_from_slice(&input[pixel * channels..][..channels]);
                }
            }
            joined
        }
        Op::Rearrange(sources) => {
            let fetch = |source: &Source| match *source {
                Source::Zero => 0.0,
                Source::Element { input, offset } => inputs[input as usize][offset as usize],
            };
            sources.iter().map(fetch).collect()
        }
    }
}

/// A window that slides over a feature map.
struct SlidingWindow<'a> {
    rows: Window,
    columns: Window,
    input: &'a [f32],
    from: Shape,
    to: Shape,
}

impl SlidingWindow<'_> {
    /// Visits the taps of an output pixel that fall inside the input: each one's number in the
    /// kernel, and the channels under it.
    fn for_each_tap(&self, pixel: usize, mut visit: impl FnMut(usize, &[f32])) {
        let Shape {
            height,
            width,
            channels,
        } = self.from;
        for (kernel_row, row) in self.rows.taps(pixel / self.to.width, height) {
            for (kernel_column, column) in self.columns.taps(pixel % self.to.width, width) {
                let under = &self.input[(row * width + column) * channels..][..channels];
                visit(kernel_row * self.columns.kernel + kernel_column, under);
            }
        }
    }

    fn fold(&self, start: f32, combine: impl Fn(f32, f32) -> f32) -> Vec<f32> {
        let mut output = vec![start; self.to.elements()];
        for (pixel, results) in output.chunks_mut(self.to.channels).enumerate() {
            self.for_each_tap(pixel, |_, under| {
                for (result, &x) in results.iter_mut().zip(under) {
                    *result = combine(*result, x);
                }
            });
        }
        output
    }

    fn convolve(&self, conv: &Conv) -> Vec<f32> {
        let depth = conv.weights.len() / self.to.channels;
        let weights = ArrayView2::from_shape((self.to.channels, depth), &conv.weights)
            .expect("a convolution has equally many weights for each output channel");
        if conv.groups == self.from.channels && conv.groups == self.to.channels {
            return self.depthwise(weights, &conv.bias);
        }
        let pixels = self.to.height * self.to.width;
        let (inputs, outputs) = (
            self.from.channels / conv.groups,
            self.to.channels / conv.groups,
        );
        let mut output = Array2::zeros((pixels, self.to.channels));
        output.assign(&ArrayView1::from(&conv.bias));
        let band = (BAND_FLOATS / depth).max(1);
        for first in (0..pixels).step_by(band) {
            let band = first..pixels.min(first + band);
            for group in 0..conv.groups {
                let windows = self.unroll(band.clone(), group * inputs..(group + 1) * inputs);
                let channels = group * outputs..(group + 1) * outputs;
                let filters = weights.slice(s![channels.clone(), ..]);
                let mut results = output.slice_mut(s![band.clone(), channels]);
                general_mat_mul(1.0, &windows, &filters.t(), 1.0, &mut results);
            }
        }
        output.into_raw_vec_and_offset().0
    }

    /// A row for each of these output pixels, with the given channels under each of its taps.
    fn unroll(&self, pixels: Range<usize>, channels: Range<usize>) -> Array2<f32> {
        let depth = self.rows.kernel * self.columns.kernel * channels.len();
        let mut windows = vec![0.0; pixels.len() * depth];
        for (pixel, window) in pixels.clone().zip(windows.chunks_mut(depth)) {
            self.for_each_tap(pixel, |tap, under| {
                window[tap * channels.len()..][..channels.len()]
                    .copy_from_slice(&under[channels.clone()]);
            });
        }
        Array2::from_shape_vec((pixels.len(), depth), windows).expect("it was sized to this shape")
    }

    /// With one channel in each group, a matrix product would be all overhead.
    fn depthwise(&self, weights: ArrayView2<f32>, bias: &[f32]) -> Vec<f32> {
        let by_tap: Vec<f32> = weights.t().iter().copied().collect();
        let mut output = bias.repeat(self.to.height * self.to.width);
        for (pixel, sums) in output.chunks_mut(bias.len()).enumerate() {
            self.for_each_tap(pixel, |tap, under| {
                let weights = &by_tap[tap * bias.len()..];
                for ((sum, x), weight) in sums.iter_mut().zip(under).zip(weights) {
                    *sum += x * weight;
                }
            });
        }
        output
    }
}
