//! Integer convolutions and matrix products. Their inputs have at most 16 bits.

use kiln_pim_model::graph::Slide;
use kiln_pim_model::{Filters, Panels};
use multiversion::multiversion;

use crate::quantise::network::Conv;

pub(super) fn convolve(conv: &Conv, slide: Slide, input: &[i32]) -> Vec<i32> {
    let outputs = slide.to.channels;
    if conv.groups == slide.from.channels && conv.groups == outputs {
        let mut output = vec![0; slide.to.elements()];
        depthwise(conv, slide, input, &mut output);
        return output;
    }
    let filters =
        (conv.packed).get_or_init(|| Filters::new(&conv.weights, outputs, conv.groups, i16::from));
    filters.convolve(slide, &Vec::from_iter(input.iter().map(|&it| it as i16)))
}

#[multiversion(targets("x86_64+avx2"))]
fn depthwise(conv: &Conv, slide: Slide, input: &[i32], output: &mut [i32]) {
    let (channels, taps) = (slide.to.channels, slide.kernel());
    let weight = |at: usize| i32::from(conv.weights[at % channels * taps + at / channels]);
    let by_tap = Vec::from_iter((0..taps * channels).map(weight));
    for (pixel, sums) in output.chunks_mut(channels).enumerate() {
        slide.for_each_tap(pixel, |tap, under| {
            let pairs = input[under * channels..]
                .iter()
                .zip(&by_tap[tap * channels..]);
            for (sum, (x, weight)) in sums.iter_mut().zip(pairs) {
                *sum = sum.wrapping_add(x.wrapping_mul(*weight));
            }
        });
    }
}

pub(super) fn mat_mul([a, b]: [&[i32]; 2], shape: &[usize], depth: usize) -> Vec<i32> {
    let (m, n) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    let mut output = vec![0; shape.iter().product()];
    for ((a, b), output) in a
        .chunks(m * depth)
        .zip(b.chunks(n * depth))
        .zip(output.chunks_mut(m * n))
    {
        let right = Panels::new(b, depth, |it| it as i16);
        let mut left = vec![0; m * right.pitch()];
        for (to, from) in left.chunks_mut(right.pitch()).zip(a.chunks(depth)) {
            to.iter_mut()
                .zip(from)
                .for_each(|(to, &from)| *to = from as i16);
        }
        right.multiply(&left, output, n);
    }
    output
}
