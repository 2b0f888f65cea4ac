//! Groups the convolutions that can share their mvmuls.

use kiln_pim_model::graph::{Shape, Window};
use rustc_hash::FxHashMap;

use crate::chip::Chip;
use crate::quantise::network::{Network, NodeId, ValueId};

/// Convolutions that read one value at the same strides. A grouped one is always alone.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub input: ValueId,
    pub nodes: Vec<NodeId>,
    pub geometry: Geometry,
}

/// All that decides how a layer can be mapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    pub input: Shape,
    pub groups: usize,
    pub convs: Vec<ConvGeometry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvGeometry {
    pub rows: Window,
    pub columns: Window,
    pub output: Shape,
}

impl Geometry {
    /// Whether each output channel reads only the input channel of the same number.
    pub(crate) fn is_depthwise(&self) -> bool {
        matches!(self.convs[..], [conv] if self.groups == self.input.channels && self.groups == conv.output.channels)
    }
}

/// The network's layers, in the order of their first nodes.
pub(crate) fn layers(network: &Network, chip: &Chip) -> Vec<Layer> {
    let mut layers: Vec<Layer> = Vec::new();
    let mut open: FxHashMap<_, usize> = FxHashMap::default();
    for id in network.node_ids() {
        let Some(conv) = network.conv(id) else {
            continue;
        };
        let (input, output) = (
            network.nodes[id].inputs[0],
            network.shape(network.nodes[id].output),
        );
        let key = (input, conv.rows.stride, conv.columns.stride);
        // A crossbar must have room for a column of each sibling.
        let sibling = open
            .get(&key)
            .filter(|&&index| conv.groups == 1 && layers[index].nodes.len() < chip.columns);
        let index = sibling.copied().unwrap_or_else(|| {
            let geometry = Geometry {
                input: network.shape(input),
                groups: conv.groups,
                convs: Vec::new(),
            };
            layers.push(Layer {
                input,
                nodes: Vec::new(),
                geometry,
            });
            layers.len() - 1
        });
        if conv.groups == 1 {
            open.insert(key, index);
        }
        layers[index].nodes.push(id);
        layers[index].geometry.convs.push(ConvGeometry {
            rows: conv.rows,
            columns: conv.columns,
            output,
        });
    }
    layers
}
