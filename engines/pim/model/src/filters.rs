//! Convolution as matrix products of unrolled windows, in floats or in integers.

use bytemuck::Zeroable;

use crate::graph::Slide;
use crate::panels::{Number, Panels};

/// Windows are unrolled for so many bytes at a time, which stay in the cache.
const BAND_BYTES: usize = 1 << 18;
/// A band has a multiple of this many, which fills the product's tiles.
const FEWEST_IN_BAND: usize = 24;

/// A convolution's weights, packed group by group.
#[derive(Clone, Debug)]
pub struct Filters<T>(Vec<Panels<T>>);

impl<T: Number> Filters<T> {
    /// `weights` are in the order of [`crate::graph::Conv`], for so many output channels.
    pub fn new<S: Copy>(
        weights: &[S],
        outputs: usize,
        groups: usize,
        convert: impl Fn(S) -> T,
    ) -> Self {
        let groups = weights.chunks(weights.len() / groups);
        Self(
            groups
                .map(|it| Panels::new(it, weights.len() / outputs, &convert))
                .collect(),
        )
    }

    /// Without a bias. Taps that fall on padding add nothing.
    pub fn convolve(&self, slide: Slide, input: &[T]) -> Vec<T::Sum> {
        let (Slide { from, to, .. }, groups) = (slide, self.0.len());
        let (depth, pitch) = (from.channels / groups, self.0[0].pitch());
        let band = (BAND_BYTES / size_of::<T>() / pitch)
            .max(1)
            .next_multiple_of(FEWEST_IN_BAND);
        let mut output = vec![T::Sum::zeroed(); to.elements()];
        let mut windows = vec![T::zeroed(); band.min(to.pixels()) * pitch];
        for (group, filters) in self.0.iter().enumerate() {
            for first in (0..to.pixels()).step_by(band) {
                let windows = &mut windows[..band.min(to.pixels() - first) * pitch];
                for (window, pixel) in windows.chunks_mut(pitch).zip(first..) {
                    unroll(slide, pixel, (&input[group * depth..], depth), window);
                }
                let output = &mut output[first * to.channels + group * (to.channels / groups)..];
                filters.multiply(windows, output, to.channels);
            }
        }
        output
    }
}

/// Fills `window` with the first `depth` channels of each pixel under an output pixel's taps.
fn unroll<T: Number>(slide: Slide, pixel: usize, (input, depth): (&[T], usize), window: &mut [T]) {
    // Neighbouring taps often lie side by side in the input too, and are then copied together.
    let (mut to, mut from, mut len) = (0, 0, 0);
    let mut copy = |to: usize, from: usize, len: usize, next: usize| {
        window[to..to + len].copy_from_slice(&input[from..from + len]);
        let end = next.min(window.len());
        if to + len < end {
            window[to + len..end].fill(T::zeroed());
        }
    };
    slide.for_each_tap(pixel, |tap, under| {
        let next = (tap * depth, under * slide.from.channels);
        if next != (to + len, from + len) {
            copy(to, from, len, next.0);
            (to, from, len) = (next.0, next.1, 0);
        }
        len += depth;
    });
    copy(to, from, len, usize::MAX);
}
