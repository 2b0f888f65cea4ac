//! An interval that no schedule can beat.

use kiln_pim_model::graph::{Slide, View};

use crate::chip::Chip;
use crate::quantise::network::{Network, Node, Op, ValueId};

pub(crate) const ASSUMPTIONS: &str = "Convolutions other than depthwise ones run on crossbars. Each value that they need is fed to a \
    crossbar once, at its width and in a full input vector, and those mvmuls are spread evenly over all cores and their reorder buffers. Vector \
    work and transfers are free, except that the inputs and outputs pass through global memory's port once.";

pub(crate) fn lower_bound_ns(network: &Network, chip: &Chip) -> f64 {
    let mut needed = vec![Vec::new(); network.values.len()];
    let mut fed = needed.clone();
    for &(_, value) in &network.outputs {
        needed[value.index()] = vec![true; network.values[value].elements()];
    }
    for node in network.nodes.iter().rev() {
        let outputs = std::mem::take(&mut needed[node.output.index()]);
        for (k, input) in node
            .inputs
            .iter()
            .enumerate()
            .filter(|_| !outputs.is_empty())
        {
            let (read, source) = (read_by(network, node, k, &outputs), input.source);
            let size = network.values[source].elements();
            mark(&mut needed[source.index()], size, &input.view, &read);
            if network.needs_crossbars(node) {
                mark(&mut fed[source.index()], size, &input.view, &read);
            }
        }
    }

    let count = |marks: &[bool]| marks.iter().filter(|&&marked| marked).count();
    let cycles = fed.iter().zip(&network.values).map(|(marks, value)| {
        count(marks).div_ceil(chip.rows) as f64 * chip.mvmul(1, value.element) as f64
    });
    let at_once = chip.cores * chip.rob_size.min(chip.crossbars);
    let crossbars = chip.ns(cycles.sum()) / at_once as f64;

    let bytes =
        |value: ValueId, elements: usize| (elements * network.values[value].element.bytes()) as u64;
    let outputs = network.outputs.iter().map(|&(_, value)| {
        chip.target
            .global_write_ns(bytes(value, network.values[value].elements()))
    });
    let inputs = network.inputs.iter().map(|&(_, value)| {
        chip.target
            .global_read_ns(bytes(value, count(&needed[value.index()])))
    });
    crossbars.max(outputs.chain(inputs).sum())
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
