//! A block: the input pixels that are fed to crossbars in one step, and the outputs they touch.
//!
//! The block steps across the input. Its values, in row, column and channel order, are cut into
//! chunks of one crossbar's height, and each chunk has a matrix with a column for every output
//! that it touches. Plain im2col and kn2row are the two smallest cases.

use std::collections::BTreeSet;
use std::ops::Range;

use kiln_pim_model::graph::Window;

use super::layer::Geometry;
use crate::layout::pieces;

/// How successive blocks divide the work along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    /// Each input is in one block, and neighbouring blocks add to the same outputs.
    Scatter,
    /// Each output is in one block, and neighbouring blocks read the same inputs.
    Gather,
}

/// One of the block's inputs along an axis. Offsets count from the step's origin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    offset: isize,
    /// For each convolution, the taps that read this input, each with its output's offset.
    pub taps: Vec<Vec<(usize, isize)>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    /// The outputs that one step advances by.
    pub advance: usize,
    pub steps: usize,
    pub positions: Vec<Position>,
    stride: usize,
    inputs: usize,
}

impl Axis {
    /// `convs` has each convolution's window and number of outputs. Their strides are equal.
    pub(crate) fn new(
        flow: Flow,
        advance: usize,
        inputs: usize,
        convs: &[(Window, usize)],
    ) -> Self {
        let stride = convs[0].0.stride;
        let most = |measure: &dyn Fn(Window, usize) -> usize| {
            convs.iter().map(|&(w, n)| measure(w, n)).max().unwrap_or(0)
        };
        let (steps, offsets) = match flow {
            Flow::Scatter => (
                inputs.div_ceil(advance * stride),
                0..(advance * stride).min(inputs) as isize,
            ),
            Flow::Gather => {
                let beyond = most(&|w, _| {
                    ((advance - 1) * stride + (w.kernel - 1) * w.dilation + 1)
                        .saturating_sub(w.pad_before)
                });
                (
                    most(&|_, outputs| outputs).div_ceil(advance),
                    -(most(&|w, _| w.pad_before) as isize)..beyond as isize,
                )
            }
        };
        let mut axis = Self {
            advance,
            steps,
            positions: Vec::new(),
            stride,
            inputs,
        };
        axis.positions = offsets
            .map(|offset| Position {
                offset,
                taps: convs
                    .iter()
                    .map(|&conv| axis.taps(flow, offset, conv))
                    .collect(),
            })
            .filter(|position| position.taps.iter().any(|taps| !taps.is_empty()))
            .collect();
        axis
    }

    /// The taps that join the input at `offset` to a real output in at least one step.
    fn taps(
        &self,
        flow: Flow,
        offset: isize,
        (window, outputs): (Window, usize),
    ) -> Vec<(usize, isize)> {
        let (stride, advance) = (self.stride as isize, self.advance as isize);
        let first_step_at = |target: isize, start: isize, pitch: isize| {
            (target - start + pitch - 1).div_euclid(pitch)
        };
        let reach = |tap: usize| {
            let distance = offset + window.pad_before as isize - (tap * window.dilation) as isize;
            let output = distance.div_euclid(stride);
            let first = first_step_at(0, offset, advance * stride)
                .max(first_step_at(0, output, advance))
                .max(0);
            let end = first_step_at(self.inputs as isize, offset, advance * stride)
                .min(first_step_at(outputs as isize, output, advance));
            (distance % stride == 0 && first < end).then_some((tap, output))
        };
        // A block that gathers has only the taps that lead to its own step's outputs.
        let taps_within = |reach: isize| (reach.max(0) as usize).div_ceil(window.dilation);
        let behind = offset + window.pad_before as isize + 1;
        let taps = match flow {
            Flow::Scatter => 0..window.kernel,
            Flow::Gather => {
                taps_within(behind - advance * stride)..taps_within(behind).min(window.kernel)
            }
        };
        taps.filter_map(reach).collect()
    }

    /// The input at a position in a step, unless it is padding.
    pub(crate) fn input(&self, step: usize, position: usize) -> Option<usize> {
        let origin = step * self.advance * self.stride;
        origin
            .checked_add_signed(self.positions[position].offset)
            .filter(|&input| input < self.inputs)
    }

    /// The output at an offset in a step, if it is one of `outputs`.
    pub(crate) fn output(&self, step: usize, offset: isize, outputs: usize) -> Option<usize> {
        (step * self.advance)
            .checked_add_signed(offset)
            .filter(|&output| output < outputs)
    }

    /// A convolution's `outputs`, cut for tasks of `steps` steps each. Those that two tasks may add
    /// to are a piece of their own, so that little must pass between their cores.
    pub(crate) fn output_pieces(&self, steps: usize, outputs: usize) -> Vec<Range<usize>> {
        // All convolutions are cut alike, so that joining their channels moves no data.
        let touched = self
            .positions
            .iter()
            .flat_map(|it| it.taps.iter().flatten())
            .map(|&(_, output)| output);
        let ends = touched.clone().min().zip(touched.max());
        let seam = |step: usize| {
            ends.into_iter().flat_map(move |(first, last)| {
                [
                    self.output(step, first, outputs),
                    self.output(step - 1, last + 1, outputs),
                ]
            })
        };
        let seams = (steps..self.steps).step_by(steps).flat_map(seam).flatten();
        let edges = Vec::from_iter(BTreeSet::from_iter(seams.chain([0, outputs])));
        edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// The ascending offsets of the outputs of convolution `conv` that `positions` touch.
    pub(crate) fn touched(
        &self,
        conv: usize,
        positions: impl Iterator<Item = usize>,
    ) -> Vec<isize> {
        let taps = positions.flat_map(|position| &self.positions[position].taps[conv]);
        let mut offsets: Vec<isize> = taps.map(|&(_, output)| output).collect();
        offsets.sort_unstable();
        offsets.dedup();
        offsets
    }
}

/// The output pixels of one convolution that a chunk has columns for.
#[derive(Clone, Debug)]
pub(crate) struct Footprint {
    pub rows: Vec<isize>,
    pub columns: Vec<isize>,
}

impl Footprint {
    pub(crate) fn area(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    pub(crate) fn pixels(&self) -> impl Iterator<Item = (isize, isize)> {
        self.rows
            .iter()
            .flat_map(|&dy| self.columns.iter().map(move |&dx| (dy, dx)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    values: Range<usize>,
    /// One for each convolution.
    pub footprints: Vec<Footprint>,
}

impl Chunk {
    /// The matrix's columns, given the number of output channels taken from each convolution.
    pub(crate) fn columns(&self, channels: impl Iterator<Item = usize>) -> usize {
        self.footprints
            .iter()
            .zip(channels)
            .map(|(footprint, channels)| footprint.area() * channels)
            .sum()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub rows: Axis,
    pub columns: Axis,
    /// The input channels in the block: all of them, or those of some groups.
    pub depth: usize,
    pub chunks: Vec<Chunk>,
}

impl Block {
    pub(crate) fn new(
        geometry: &Geometry,
        rows: Axis,
        columns: Axis,
        depth: usize,
        crossbar_rows: usize,
    ) -> Self {
        let values = rows.positions.len() * columns.positions.len() * depth;
        let mut block = Self {
            rows,
            columns,
            depth,
            chunks: Vec::new(),
        };
        for values in pieces(0..values, crossbar_rows) {
            let mut chunk = Chunk {
                values,
                footprints: Vec::new(),
            };
            let (mut ys, mut xs): (Vec<_>, Vec<_>) =
                block.pixels(&chunk).map(|(y, x, _)| (y, x)).unzip();
            ys.dedup();
            xs.truncate(block.columns.positions.len());
            chunk.footprints = (0..geometry.convs.len())
                .map(|conv| Footprint {
                    rows: block.rows.touched(conv, ys.iter().copied()),
                    columns: block.columns.touched(conv, xs.iter().copied()),
                })
                .collect();
            block.chunks.push(chunk);
        }
        block
    }

    /// A chunk's values in order, as row position, column position and channels of the block.
    pub(crate) fn pixels(
        &self,
        chunk: &Chunk,
    ) -> impl Iterator<Item = (usize, usize, Range<usize>)> + use<> {
        let (Range { start, end }, depth, width) = (
            chunk.values.clone(),
            self.depth,
            self.columns.positions.len(),
        );
        (start / depth..end.div_ceil(depth)).map(move |pixel| {
            let channels = start.saturating_sub(pixel * depth)..(end - pixel * depth).min(depth);
            (pixel / width, pixel % width, channels)
        })
    }
}
