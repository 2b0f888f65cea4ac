//! How the inputs of each convolution vary together, on the calibration samples.

use kiln_pim_machine::samples::Sample;
use kiln_pim_model::graph::{Graph, Node, Op, Slide, TensorId};
use kiln_pim_model::{Panels, evaluate};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::widths::uses_crossbars;

/// Inputs are related to this many others at most: all taps of some neighbouring channels.
const BLOCK: usize = 640;
/// A layer is seen at about this many places, over at most this many samples.
const PATCHES: usize = 4096;
const MOST_SAMPLES: usize = 512;
/// The samples whose patches are in memory at a time.
const BATCH: usize = 8;

/// Some of the inputs that the filters of one group read.
pub(super) struct Block {
    pub group: usize,
    /// The place of each in a filter.
    pub positions: Vec<usize>,
    /// The patches that were seen.
    pub count: usize,
    /// Taken off before multiplying, so that a large mean costs no precision.
    shift: Vec<f32>,
    sums: Vec<f32>,
    products: Vec<f32>,
}

impl Block {
    pub(super) fn covariance(&self, a: usize, b: usize) -> f32 {
        let count = self.count as f32;
        (self.products[a * self.positions.len() + b] - self.sums[a] * self.sums[b] / count) / count
    }

    /// Each patch has all taps of all of a layer's input channels.
    fn add(&mut self, patches: &[&[f32]], slide: Slide, depth: usize) {
        let place = |position: usize| {
            position / depth * slide.from.channels + self.group * depth + position % depth
        };
        let mut values = Vec::with_capacity(self.positions.len() * patches.len());
        for (nth, at) in self.positions.iter().map(|&it| place(it)).enumerate() {
            if self.count == 0 {
                self.shift[nth] =
                    patches.iter().map(|it| it[at]).sum::<f32>() / patches.len() as f32;
            }
            values.extend(patches.iter().map(|it| it[at] - self.shift[nth]));
            self.sums[nth] += values[nth * patches.len()..].iter().sum::<f32>();
        }
        let mut products = vec![0.0; self.products.len()];
        Panels::new(&values, patches.len(), |it: f32| it).multiply(
            &values,
            &mut products,
            self.positions.len(),
        );
        self.products
            .iter_mut()
            .zip(products)
            .for_each(|(sum, more)| *sum += more);
        self.count += patches.len();
    }
}

struct Layer<'a> {
    node: &'a Node,
    slide: Slide,
    /// The input channels of a group.
    depth: usize,
    blocks: Vec<Block>,
}

impl<'a> Layer<'a> {
    fn new(graph: &Graph, node: &'a Node) -> Option<Self> {
        let Op::Conv(conv) = Some(&node.op).filter(|_| uses_crossbars(node))? else {
            return None;
        };
        let slide = Slide::new(
            conv.windows,
            &node.inputs[0].view.dims,
            graph.shape(node.output),
        );
        let depth = slide.from.channels / conv.groups;
        let by_channel = (0..depth)
            .flat_map(|channel| (0..slide.kernel()).map(move |tap| tap * depth + channel));
        let positions = Vec::from_iter(by_channel);
        let size = positions.len().div_ceil(positions.len().div_ceil(BLOCK));
        let block = |group, positions: &[usize]| Block {
            group,
            positions: positions.to_vec(),
            count: 0,
            shift: vec![0.0; positions.len()],
            sums: vec![0.0; positions.len()],
            products: vec![0.0; positions.len().pow(2)],
        };
        let blocks = (0..conv.groups)
            .flat_map(|group| positions.chunks(size).map(move |it| block(group, it)));
        Some(Self {
            node,
            slide,
            depth,
            blocks: blocks.collect(),
        })
    }

    /// The patches at `most` of the output's pixels, end to end. Each sample has other pixels.
    fn patches(&self, tensors: &[Vec<f32>], sample: usize, most: usize) -> Vec<f32> {
        const GOLDEN: f64 = 0.618_033_988_749_895;
        let (input, slide) = (&self.node.inputs[0], self.slide);
        let (values, channels) = (
            input.view.read(&tensors[input.source.index()]),
            slide.from.channels,
        );
        let (pixels, count) = (slide.to.pixels(), slide.to.pixels().min(most));
        let mut patches = vec![0.0; count * slide.kernel() * channels];
        for (nth, patch) in patches.chunks_mut(slide.kernel() * channels).enumerate() {
            let within = ((sample * count + nth) as f64 * GOLDEN).fract();
            let pixel = ((nth as f64 + within) * pixels as f64 / count as f64) as usize;
            slide.for_each_tap(pixel.min(pixels - 1), |tap, under| {
                patch[tap * channels..][..channels]
                    .copy_from_slice(&values[under * channels..][..channels]);
            });
        }
        patches
    }
}

/// The blocks of each convolution that runs on crossbars, by its output.
pub(super) fn measure(graph: &Graph, samples: &[Sample]) -> FxHashMap<TensorId, Vec<Block>> {
    let mut layers = Vec::from_iter(
        graph
            .nodes
            .iter()
            .filter_map(|node| Layer::new(graph, node)),
    );
    let count = samples.len().min(MOST_SAMPLES);
    for batch in Vec::from_iter(0..count).chunks(BATCH) {
        let of_sample = |&nth: &usize| {
            let fed = graph.feed(&samples[nth * samples.len() / count]);
            let tensors = evaluate(graph, &fed.expect("calibration has fed it"));
            Vec::from_iter(
                layers
                    .iter()
                    .map(|it| it.patches(&tensors, nth, PATCHES.div_ceil(count))),
            )
        };
        let patches: Vec<_> = batch.par_iter().map(of_sample).collect();
        layers.par_iter_mut().enumerate().for_each(
            |(
                index,
                Layer {
                    slide,
                    depth,
                    blocks,
                    ..
                },
            )| {
                let size = slide.kernel() * slide.from.channels;
                let own = Vec::from_iter(patches.iter().flat_map(|it| it[index].chunks(size)));
                blocks
                    .par_iter_mut()
                    .for_each(|block| block.add(&own, *slide, *depth));
            },
        );
    }
    layers
        .into_iter()
        .map(|it| (it.node.output, it.blocks))
        .collect()
}
