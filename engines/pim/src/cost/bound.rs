//! An interval that no schedule can beat.

use kiln_pim_model::graph::{Shape, Source, Window};

use crate::chip::Chip;
use crate::quantise::network::{Network, Node, Op};

pub(crate) const ASSUMPTIONS: &str = "Convolutions other than depthwise ones run on crossbars. Each value that they need is fed to a \
    crossbar once, in a full input vector, and those mvmuls are spread evenly over all cores and their reorder buffers. Vector \
    work and transfers are free, except that the inputs and outputs pass through global memory's port once.";

pub(crate) fn lower_bound_ns(network: &Network, chip: &Chip) -> f64 {
    let unmarked = || -> Vec<Vec<bool>> {
        network
            .values
            .iter()
            .map(|value| vec![false; value.shape.elements()])
            .collect()
    };
    let (mut needed, mut fed) = (unmarked(), unmarked());
    network
        .outputs
        .iter()
        .for_each(|(_, value)| needed[value.index()].fill(true));
    for node in network.nodes.iter().rev() {
        let outputs = std::mem::take(&mut needed[node.output.index()]);
        mark_inputs(network, node, &outputs, &mut needed);
        let depthwise = |groups| {
            groups == network.shape(node.inputs[0]).channels
                && groups == network.shape(node.output).channels
        };
        if matches!(&node.op, Op::Conv(conv) if !depthwise(conv.groups)) {
            mark_inputs(network, node, &outputs, &mut fed);
        }
    }

    let count = |marks: &[bool]| marks.iter().filter(|&&marked| marked).count();
    let mvmuls: usize = fed
        .iter()
        .map(|marks| count(marks).div_ceil(chip.rows))
        .sum();
    let at_once = chip.cores * chip.rob_size.min(chip.crossbars);
    let crossbars = chip.ns(chip.mvmul(1) as f64) * mvmuls as f64 / at_once as f64;

    let outputs = network.outputs.iter().map(|&(_, value)| {
        chip.target
            .global_write_ns(network.shape(value).elements() as u64)
    });
    let inputs = network.inputs.iter().map(|(_, value)| {
        chip.target
            .global_read_ns(count(&needed[value.index()]) as u64)
    });
    crossbars.max(outputs.chain(inputs).sum())
}

/// Marks, by value and element, what the node's marked `outputs` depend on.
fn mark_inputs(network: &Network, node: &Node, outputs: &[bool], marks: &mut [Vec<bool>]) {
    let (to, marked) = (
        network.shape(node.output),
        (0..outputs.len()).filter(|&element| outputs[element]),
    );
    let (input, shape) = (
        |k: usize| node.inputs[k].index(),
        |k: usize| network.shape(node.inputs[k]),
    );
    match &node.op {
        Op::Conv(conv) => mark_windows(
            [conv.rows, conv.columns],
            conv.groups,
            (outputs, to),
            (&mut marks[input(0)], shape(0)),
        ),
        Op::SumPool { rows, columns } | Op::MaxPool { rows, columns } => mark_windows(
            [*rows, *columns],
            to.channels,
            (outputs, to),
            (&mut marks[input(0)], shape(0)),
        ),
        Op::Concat => {
            let owners: Vec<_> = (0..node.inputs.len())
                .flat_map(|k| (0..shape(k).channels).map(move |channel| (k, channel)))
                .collect();
            for (pixel, (k, channel)) in
                marked.map(|element| (element / to.channels, owners[element % to.channels]))
            {
                marks[input(k)][pixel * shape(k).channels + channel] = true;
            }
        }
        Op::Rearrange(sources) => marked.for_each(|element| {
            if let Source::Element { input: k, offset } = sources[element] {
                marks[input(k as usize)][offset as usize] = true;
            }
        }),
        Op::Product | Op::Rescale(_) | Op::Curve(_) | Op::Export => {
            marked.for_each(|element| {
                (0..node.inputs.len()).for_each(|k| marks[input(k)][element] = true)
            });
        }
    }
}

fn mark_windows(
    [rows, columns]: [Window; 2],
    groups: usize,
    (outputs, to): (&[bool], Shape),
    (marks, from): (&mut [bool], Shape),
) {
    let depth = from.channels / groups;
    for (index, _) in outputs
        .chunks(to.channels / groups)
        .enumerate()
        .filter(|(_, group)| group.contains(&true))
    {
        let (pixel, group) = (index / groups, index % groups);
        for (_, y) in rows.taps(pixel / to.width, from.height) {
            for (_, x) in columns.taps(pixel % to.width, from.width) {
                marks[((y * from.width + x) * groups + group) * depth..][..depth].fill(true);
            }
        }
    }
}
