//! Groups the convolutions that can share their mvmuls.

use kiln_pim_model::graph::{Image, Window};
use rustc_hash::FxHashMap;

use crate::chip::Chip;
use crate::layout::Cuts;
use crate::quantise::network::{Element, Network, NodeId, Operand, Precision};

/// Convolutions that read one value at the same strides. A grouped one is always alone.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub input: Operand,
    pub nodes: Vec<NodeId>,
    pub geometry: Geometry,
}

/// All that decides how a layer can be mapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Geometry {
    pub input: Image,
    pub element: Element,
    pub groups: usize,
    pub precision: Precision,
    pub convs: Vec<ConvGeometry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ConvGeometry {
    pub rows: Window,
    pub columns: Window,
    pub output: Image,
}

/// The rows of an image that one of its tiles has.
pub(super) fn band_rows(image: Image) -> usize {
    Cuts::bands(&image.dims()).0[1][0].len()
}

impl ConvGeometry {
    pub(crate) fn band_rows(&self) -> usize {
        band_rows(self.output)
    }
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
        let (input, [rows, columns]) = (&network.nodes[id].inputs[0], conv.windows);
        let output = Image::of(network.shape(network.nodes[id].output));
        let key = (input, rows.stride, columns.stride, conv.precision);
        // A crossbar must have room for a column of each sibling.
        let sibling = open.get(&key).filter(|&&index| {
            conv.groups == 1 && layers[index].nodes.len() < chip.columns(conv.precision.weight_bits)
        });
        let index = sibling.copied().unwrap_or_else(|| {
            let geometry = Geometry {
                input: Image::of(&input.view.dims),
                element: network.element(input),
                groups: conv.groups,
                precision: conv.precision,
                convs: Vec::new(),
            };
            layers.push(Layer {
                input: input.clone(),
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
            rows,
            columns,
            output,
        });
    }
    layers
}
