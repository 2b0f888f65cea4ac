//! An interval that no schedule can beat.

use kiln_pim_model::graph::Window;

use crate::chip::Chip;
use crate::quantise::network::{Network, NodeId, taps};

pub const ASSUMPTIONS: &str = "Convolutions other than depthwise ones run on crossbars. Each value that they read is fed to a \
    crossbar once, in a full input vector, and those mvmuls are spread evenly over all cores and their reorder buffers. Vector \
    work and transfers are free, except that the inputs and outputs pass through global memory's port once.";

pub fn lower_bound_ns(network: &Network, chip: &Chip) -> f64 {
    let mut fed = vec![0; network.values.len()];
    for node in network.node_ids() {
        let input = network.nodes[node]
            .inputs
            .first()
            .map_or(0, |input| input.index());
        fed[input] = values_fed(network, node).max(fed[input]);
    }
    let mvmuls: usize = fed.iter().map(|values| values.div_ceil(chip.rows)).sum();
    let at_once = chip.cores * chip.rob_size.min(chip.crossbars);
    let crossbars = chip.ns(chip.mvmul(1) as f64) * mvmuls as f64 / at_once as f64;

    let outputs = network.outputs.iter().map(|&(_, value)| {
        chip.target
            .global_write_ns(network.shape(value).elements() as u64)
    });
    let inputs = network
        .inputs
        .iter()
        .map(|&(_, value)| chip.target.global_read_ns(fed[value.index()] as u64));
    crossbars.max(outputs.chain(inputs).sum())
}

/// How many of its input's values a node needs in a crossbar.
fn values_fed(network: &Network, id: NodeId) -> usize {
    let (Some(conv), node) = (network.conv(id), &network.nodes[id]) else {
        return 0;
    };
    let (input, output) = (network.shape(node.inputs[0]), network.shape(node.output));
    if conv.groups == input.channels && conv.groups == output.channels {
        return 0;
    }
    let used = |window: Window, inputs: usize, outputs: usize| {
        let mut used = vec![false; inputs];
        (0..outputs)
            .flat_map(|output| taps(window, output, inputs))
            .for_each(|(_, input)| used[input] = true);
        used.into_iter().filter(|&used| used).count()
    };
    used(conv.rows, input.height, output.height)
        * used(conv.columns, input.width, output.width)
        * input.channels
}
