//! An interval, a latency and an energy that no schedule can beat.

use kiln_pim_model::graph::{Slide, View};

use crate::chip::{Chip, widths};
use crate::quantise::network::{Element, Network, Node, Op, ValueId};

pub(crate) const ASSUMPTIONS: &str = "Convolutions other than depthwise ones run on crossbars, and all work is spread evenly over the cores. \
    The bound is the longest of three times. The crossbars are fed each value that they need once, at its width and in a full input vector. \
    Each local memory's port carries the 32-bit results of full crossbars, their additions and the steps that rescale them. \
    The inputs and outputs pass through global memory's port once. A sample also waits for one mvmul in each layer of the longest chain.";

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Bounds {
    /// On the interval.
    pub lower_bound_ns: f64,
    pub latency_lower_bound_ns: f64,
    /// None if the target has no power figures for its crossbars.
    pub energy_lower_bound_pj: Option<f64>,
}

/// The least that the cores must do for a sample, beside feeding the crossbars.
#[derive(Default)]
struct Work {
    /// Results of a whole crossbar's height.
    partial_sums: f64,
    /// The same, in whole crossbars' worth.
    crossbar_reads: f64,
    additions: f64,
    /// Elements of 32 bits that vector instructions read and write, apart from those additions.
    read: f64,
    written: f64,
}

impl Work {
    /// `outputs` marks the elements of the node's that are needed.
    fn add(&mut self, network: &Network, chip: &Chip, node: &Node, outputs: &[bool]) {
        match &node.op {
            Op::Conv(conv) if network.needs_crossbars(node) => {
                let slide = network.slide(node, conv.windows);
                for (pixel, outputs) in outputs.chunks(slide.to.channels).enumerate() {
                    let partial = (taps(slide, pixel) * slide.from.channels / conv.groups)
                        .div_ceil(chip.rows);
                    self.partial_sums += (count(outputs) * partial) as f64;
                    self.crossbar_reads += (count(outputs) * partial) as f64
                        / chip.columns(conv.precision.weight_bits) as f64;
                    self.additions += (count(outputs) * partial.saturating_sub(1)) as f64;
                }
            }
            // The first step may read, and the last may write, fewer bits.
            Op::Elementwise(program) => {
                let between = (count(outputs) * program.steps.len().saturating_sub(1)) as f64;
                (self.read, self.written) = (self.read + between, self.written + between);
            }
            _ => {}
        }
    }

    /// The sum over what passes through local memory, at a price for reading and writing bytes.
    fn in_local_memory(&self, read: impl Fn(u64) -> f64, write: impl Fn(u64) -> f64) -> f64 {
        read((4.0 * (2.0 * self.additions + self.read)) as u64)
            + write((4.0 * (self.partial_sums + self.additions + self.written)) as u64)
    }
}

fn count(marks: &[bool]) -> usize {
    marks.iter().filter(|&&marked| marked).count()
}

impl Bounds {
    pub(crate) fn of(network: &Network, chip: &Chip) -> Self {
        let (target, mut work) = (chip.target, Work::default());
        // The mvmuls that follow each value, one after another.
        let mut chains = vec![0; network.values.len()];
        let mut needed = vec![Vec::new(); network.values.len()];
        let mut fed = needed.clone();
        for &(_, value) in &network.outputs {
            needed[value.index()] = vec![true; network.values[value].elements()];
        }
        for node in network.nodes.iter().rev() {
            let outputs = std::mem::take(&mut needed[node.output.index()]);
            work.add(network, chip, node, &outputs);
            let is_linked = outputs.contains(&true) && all_depend(network, node);
            for (k, input) in node
                .inputs
                .iter()
                .enumerate()
                .filter(|_| !outputs.is_empty())
            {
                let (read, source) = (read_by(network, node, k, &outputs), input.source);
                let size = network.values[source].elements();
                mark(&mut needed[source.index()], size, &input.view, &read);
                let mut chain = chains[node.output.index()];
                if network.needs_crossbars(node) {
                    chain += chip.mvmul(1, 8, network.element(input));
                    mark(&mut fed[source.index()], size, &input.view, &read);
                }
                if is_linked {
                    chains[source.index()] = chain.max(chains[source.index()]);
                }
            }
        }

        let cycles = fed.iter().zip(&network.values).map(|(marks, value)| {
            count(marks).div_ceil(chip.rows) as f64 * chip.mvmul(1, 8, value.element) as f64
        });
        let at_once = chip.cores * chip.rob_size.min(chip.crossbars);
        let crossbars = chip.ns(cycles.sum()) / at_once as f64;

        let bytes = |value: ValueId, elements: usize| {
            (elements * network.values[value].element.bytes()) as u64
        };
        let outputs = network.outputs.iter().map(|&(_, value)| {
            chip.target
                .global_write_ns(bytes(value, network.values[value].elements()))
        });
        let inputs = network.inputs.iter().map(|&(_, value)| {
            chip.target
                .global_read_ns(bytes(value, count(&needed[value.index()])))
        });
        let local = work.in_local_memory(
            |it| target.local_read_ns(it),
            |it| target.local_write_ns(it),
        );
        let interval = crossbars
            .max(local / chip.cores as f64)
            .max(outputs.chain(inputs).sum());

        let memory = chip.local_memory();
        let on_crossbars =
            target.crossbar_pj(widths(Element::Int8, Element::Int32)) * work.crossbar_reads;
        let leakage =
            (target.static_mw(1) - target.static_mw(0)) * local.max(crossbars * chip.cores as f64);
        let energy = on_crossbars
            + work.in_local_memory(|it| memory.read_pj(it), |it| memory.write_pj(it))
            + target.vector_unit_pj((work.additions + work.read) as u64)
            + leakage;
        Self {
            lower_bound_ns: interval,
            latency_lower_bound_ns: interval
                .max(chip.ns(chains.into_iter().max().unwrap_or(0) as f64)),
            energy_lower_bound_pj: target.has_power_figures().then_some(energy),
        }
    }
}

/// Whether each of the node's outputs depends on each of its inputs.
fn all_depend(network: &Network, node: &Node) -> bool {
    let windows = match &node.op {
        Op::Concat { .. } => return false,
        Op::Conv(conv) => conv.windows,
        Op::Pool(_, windows) => *windows,
        _ => return true,
    };
    let slide = network.slide(node, windows);
    (0..slide.to.elements() / slide.to.channels).all(|pixel| taps(slide, pixel) > 0)
}

/// Those that fall on the input, and not on padding.
fn taps(slide: Slide, pixel: usize) -> usize {
    let mut taps = 0;
    slide.for_each_tap(pixel, |_, _| taps += 1);
    taps
}

/// Marks, among a value's `size` elements, those of `view` that are `read`.
fn mark(marks: &mut Vec<bool>, size: usize, view: &View, read: &[bool]) {
    marks.resize(size, false);
    let mut read = read.iter();
    view.for_each(|at| marks[at] |= read.next() == Some(&true));
}

/// Which elements of input number `k` the node's marked `outputs` depend on.
fn read_by(network: &Network, node: &Node, k: usize, outputs: &[bool]) -> Vec<bool> {
    let (view, shape) = (&node.inputs[k].view, network.shape(node.output));
    let each_row = |rows: Vec<bool>| {
        rows.into_iter()
            .flat_map(|it| std::iter::repeat_n(it, view.row().0))
            .collect()
    };
    match &node.op {
        Op::Conv(conv) => under_windows(network.slide(node, conv.windows), conv.groups, outputs),
        Op::Pool(_, windows) => under_windows(network.slide(node, *windows), shape[3], outputs),
        Op::Elementwise(_) => outputs.to_vec(),
        Op::Reduce(_) => each_row(outputs.to_vec()),
        Op::MatMul => {
            let (m, n) = (shape[shape.len() - 2], shape[shape.len() - 1]);
            let mut rows = vec![false; view.elements() / view.row().0];
            for at in (0..outputs.len()).filter(|&at| outputs[at]) {
                rows[if k == 0 {
                    at / n
                } else {
                    at / (m * n) * n + at % n
                }] = true;
            }
            each_row(rows)
        }
        &Op::Concat { axis } => {
            let start = node.inputs[..k].iter().map(|it| it.view.dims[axis]).sum();
            View::whole(shape)
                .stepped(axis, start, 1, view.dims[axis])
                .read(outputs)
                .into_owned()
        }
    }
}

fn under_windows(slide: Slide, groups: usize, outputs: &[bool]) -> Vec<bool> {
    let (mut read, depth) = (
        vec![false; slide.from.elements()],
        slide.from.channels / groups,
    );
    for (pixel, outputs) in outputs.chunks(slide.to.channels).enumerate() {
        let wanted = Vec::from_iter(
            outputs
                .chunks(slide.to.channels / groups)
                .map(|it| it.contains(&true)),
        );
        slide.for_each_tap(pixel, |_, under| {
            let groups = read[under * slide.from.channels..]
                .chunks_mut(depth)
                .zip(&wanted);
            groups
                .filter(|(_, wanted)| **wanted)
                .for_each(|(group, _)| group.fill(true));
        });
    }
    read
}
