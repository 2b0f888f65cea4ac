//! Windows that slide over images, for convolutions and pools.

use serde::{Deserialize, Serialize};

/// A shape of four axes, read as a batch of feature maps. A sequence has a width of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub batch: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Image {
    /// # Panics
    /// If there are fewer than four axes.
    pub fn of(dims: &[usize]) -> Self {
        Self {
            batch: dims[0],
            height: dims[1],
            width: dims[2],
            channels: dims[3],
        }
    }

    pub fn dims(self) -> [usize; 4] {
        [self.batch, self.height, self.width, self.channels]
    }

    pub fn pixels(self) -> usize {
        self.batch * self.height * self.width
    }

    pub fn elements(self) -> usize {
        self.pixels() * self.channels
    }
}

/// A sliding window along one axis. Output `o` reads inputs
/// `o * stride + tap * dilation - pad_before`, and the output's shape says how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad_before: usize,
}

impl Window {
    /// A window that takes `extent` inputs at a time, without overlap.
    pub fn covering(extent: usize) -> Self {
        Self {
            kernel: extent,
            stride: extent,
            dilation: 1,
            pad_before: 0,
        }
    }

    /// The taps of output `output` that fall inside an input of `extent`, each with its position.
    pub fn taps(
        self,
        output: usize,
        extent: usize,
    ) -> impl ExactSizeIterator<Item = (usize, usize)> + Clone {
        let start = output * self.stride;
        let first_at = |padded: usize| padded.saturating_sub(start).div_ceil(self.dilation);
        let inside = first_at(self.pad_before)..first_at(self.pad_before + extent).min(self.kernel);
        inside.map(move |tap| (tap, start + tap * self.dilation - self.pad_before))
    }
}

/// Windows over the rows and the columns of one image, which make another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    pub windows: [Window; 2],
    pub from: Image,
    pub to: Image,
}

impl Slide {
    pub fn new(windows: [Window; 2], from: &[usize], to: &[usize]) -> Self {
        let (from, to) = (Image::of(from), Image::of(to));
        Self { windows, from, to }
    }

    pub fn kernel(&self) -> usize {
        self.windows[0].kernel * self.windows[1].kernel
    }

    /// Visits the taps of an output pixel that fall inside the input: each one's number in the
    /// kernel, and the input pixel under it.
    #[inline]
    pub fn for_each_tap(&self, pixel: usize, mut visit: impl FnMut(usize, usize)) {
        let ([rows, columns], from, to) = (self.windows, self.from, self.to);
        let (row, x) = (pixel / to.width, pixel % to.width);
        let first_row = row / to.height * from.height;
        let across = columns.taps(x, from.width);
        for (row_tap, y) in rows.taps(row % to.height, from.height) {
            for (column_tap, x) in across.clone() {
                visit(
                    row_tap * columns.kernel + column_tap,
                    (first_row + y) * from.width + x,
                );
            }
        }
    }

    /// Combines each output element with every input under its window, channel by channel.
    #[inline]
    pub fn fold<T: Copy>(&self, input: &[T], start: T, combine: impl Fn(T, T) -> T) -> Vec<T> {
        let mut output = vec![start; self.to.elements()];
        for (pixel, results) in output.chunks_mut(self.to.channels).enumerate() {
            self.for_each_tap(pixel, |_, under| {
                for (result, &x) in results.iter_mut().zip(&input[under * self.to.channels..]) {
                    *result = combine(*result, x);
                }
            });
        }
        output
    }
}
