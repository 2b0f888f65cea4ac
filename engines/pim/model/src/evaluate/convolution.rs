//! Convolution in floats, and its gradient.

use std::ops::Range;

use ndarray::s;

use super::matrix;
use crate::Filters;
use crate::graph::{Conv, Node, Op, Slide};

/// Floats in one band of unrolled windows: small enough for the cache, and large enough to
/// repay packing the weights.
const BAND_FLOATS: usize = 1 << 20;

/// Some output pixels, and the input and output channels of one group.
struct Band {
    pixels: Range<usize>,
    inputs: Range<usize>,
    outputs: Range<usize>,
}

fn bands(conv: &Conv, Slide { from, to, .. }: Slide) -> impl Iterator<Item = Band> {
    let size = (BAND_FLOATS * to.channels / conv.weights.len()).max(1);
    let groups = conv.groups;
    let share =
        move |channels: usize, group| group * channels / groups..(group + 1) * channels / groups;
    (0..to.pixels()).step_by(size).flat_map(move |first| {
        (0..groups).map(move |group| Band {
            pixels: first..to.pixels().min(first + size),
            inputs: share(from.channels, group),
            outputs: share(to.channels, group),
        })
    })
}

/// With one channel in each group, a matrix product would be all overhead. Such a convolution's
/// weights are wanted tap by tap.
fn depthwise_weights(conv: &Conv, slide: Slide) -> Option<Vec<f32>> {
    let is_depthwise = conv.groups == slide.from.channels && conv.groups == slide.to.channels;
    is_depthwise.then(|| {
        matrix(&conv.weights, slide.kernel())
            .t()
            .iter()
            .copied()
            .collect()
    })
}

/// Of a node that is a convolution, and not a depthwise one.
pub(super) fn filters(node: &Node) -> Option<Filters<f32>> {
    let Op::Conv(conv) = &node.op else {
        return None;
    };
    let outputs = conv.bias.len();
    let is_depthwise = conv.groups == node.inputs[0].view.row().0 && conv.groups == outputs;
    (!is_depthwise).then(|| Filters::new(&conv.weights, outputs, conv.groups, |it| it))
}

pub(super) fn forward(
    conv: &Conv,
    filters: Option<&Filters<f32>>,
    slide: Slide,
    input: &[f32],
) -> Vec<f32> {
    let channels = slide.to.channels;
    if let Some(filters) = filters {
        let mut output = filters.convolve(slide, input);
        for sums in output.chunks_mut(channels) {
            sums.iter_mut()
                .zip(&conv.bias)
                .for_each(|(sum, bias)| *sum += bias);
        }
        return output;
    }
    let by_tap = depthwise_weights(conv, slide).expect("any other has filters");
    let mut output = conv.bias.repeat(slide.to.pixels());
    for (pixel, sums) in output.chunks_mut(channels).enumerate() {
        slide.for_each_tap(pixel, |tap, under| {
            add_products(sums, &input[under * channels..], &by_tap[tap * channels..]);
        });
    }
    output
}

/// The gradient at the input, given that at the output.
pub(super) fn backward(conv: &Conv, slide: Slide, gradient: &[f32]) -> Vec<f32> {
    let channels = slide.to.channels;
    let mut input = vec![0.0; slide.from.elements()];
    if let Some(by_tap) = depthwise_weights(conv, slide) {
        for (pixel, gradient) in gradient.chunks(channels).enumerate() {
            slide.for_each_tap(pixel, |tap, under| {
                add_products(
                    &mut input[under * channels..],
                    gradient,
                    &by_tap[tap * channels..],
                );
            });
        }
        return input;
    }
    let depth = conv.weights.len() / channels;
    let (weights, gradient) = (matrix(&conv.weights, depth), matrix(gradient, channels));
    for band in bands(conv, slide) {
        let mut windows = vec![0.0; band.pixels.len() * depth];
        super::add_product(
            &mut windows,
            gradient.slice(s![band.pixels.clone(), band.outputs.clone()]),
            weights.slice(s![band.outputs, ..]),
        );
        for (pixel, window) in band.pixels.zip(windows.chunks(depth)) {
            slide.for_each_tap(pixel, |tap, under| {
                let sums = &mut input[under * slide.from.channels..][band.inputs.clone()];
                let shares = &window[tap * band.inputs.len()..];
                sums.iter_mut().zip(shares).for_each(|(sum, x)| *sum += x);
            });
        }
    }
    input
}

fn add_products(sums: &mut [f32], a: &[f32], b: &[f32]) {
    for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
        *sum += a * b;
    }
}
