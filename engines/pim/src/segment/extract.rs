//! Makes a network of its own of some nodes.
//!
//! Values pass between segments as the integers that they are, so the chain computes exactly what
//! the whole network does. A value's wire is its number in the whole network.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use kiln_pim_machine::bundle::{Input, Interface, Output, OutputSource, Wires};
use kiln_pim_machine::samples;
use kiln_pim_model::graph::{Port, Table, View};

use super::cut::last_readers;
use crate::quantise::network::{Grid, Network, Node, NodeId, Op, Operand, Value, ValueId};
use crate::quantise::program::Program;

/// Moves the last steps of each output up to where their input is made. Otherwise an early output,
/// such as a key cache, would pass through every later segment.
pub(crate) fn with_early_outputs(mut whole: Network) -> Network {
    let mut is_needed = vec![false; whole.values.len()];
    let mut is_last_step = vec![false; whole.nodes.len()];
    for (index, node) in whole.nodes.iter().enumerate().rev() {
        is_last_step[index] =
            matches!(node.op, Op::Elementwise(_)) && !is_needed[node.output.index()];
        for input in &node.inputs {
            is_needed[input.source.index()] |= !is_last_step[index];
        }
    }
    // Each value's place: the number of the node that it is made by, or right after.
    let mut places = vec![0; whole.values.len()];
    for (index, node) in whole.nodes.iter().enumerate() {
        let after = node.inputs.iter().map(|it| places[it.source.index()]).max();
        places[node.output.index()] = after.filter(|_| is_last_step[index]).unwrap_or(index);
    }
    whole.nodes.sort_by_key(|node| places[node.output.index()]);
    for (index, node) in whole.nodes.iter().enumerate() {
        whole.values[node.output].producer = Some(NodeId::new(index));
    }
    whole
}

pub(super) fn model_wires(whole: &Network) -> Wires {
    let of = |ports: &[(Port, ValueId)]| ports.iter().map(|(_, value)| value.index()).collect();
    Wires {
        inputs: of(&whole.inputs),
        outputs: of(&whole.outputs),
    }
}

/// What some nodes take from before them, and give to those after them or to the host.
pub(super) fn wires(whole: &Network, nodes: Range<usize>) -> Wires {
    let (readers, model) = (last_readers(whole), model_wires(whole));
    let own = &whole.nodes[nodes.clone()];
    let is_earlier = |wire: &usize| {
        whole.values[*wire]
            .producer
            .is_none_or(|it| it.index() < nodes.start)
    };
    let read = own
        .iter()
        .flat_map(|node| &node.inputs)
        .map(|it| it.source.index())
        .filter(is_earlier);
    // The first segment also takes the inputs that nothing reads.
    let unread = model
        .inputs
        .iter()
        .copied()
        .filter(|&wire| nodes.start == 0 && readers[wire].is_none());
    let is_needed =
        |wire: &usize| readers[*wire] >= Some(nodes.end) || model.outputs.contains(wire);
    Wires {
        inputs: BTreeSet::from_iter(read.chain(unread))
            .into_iter()
            .collect(),
        outputs: own
            .iter()
            .map(|node| node.output.index())
            .filter(is_needed)
            .collect(),
    }
}

/// The segment's network, without its interface.
pub(super) fn extract(whole: &Network, nodes: Range<usize>) -> Network {
    let (wires, mut segment) = (wires(whole, nodes.clone()), Network::default());
    let mut own_ids = HashMap::new();
    let port_of = |ports: &[(Port, ValueId)], wire: usize| {
        Some(ports.iter().find(|it| it.1.index() == wire)?.0.clone())
    };
    for &wire in &wires.inputs {
        let (port, value) = match port_of(&whole.inputs, wire) {
            Some(port) => (port, whole.values[wire].clone()),
            None => as_integers(whole, wire),
        };
        own_ids.insert(wire, ValueId::new(segment.values.len()));
        segment.inputs.push((port, own_ids[&wire]));
        segment.values.push(Value {
            producer: None,
            ..value
        });
    }
    for node in &whole.nodes[nodes] {
        let mut own = node.clone();
        own.inputs
            .iter_mut()
            .for_each(|it| it.source = own_ids[&it.source.index()]);
        own_ids.insert(
            node.output.index(),
            push(&mut segment, own, whole.values[node.output].clone()),
        );
    }
    for &wire in &wires.outputs {
        let source = own_ids[&wire];
        let output = port_of(&whole.outputs, wire)
            .map(|port| (port, source))
            .unwrap_or_else(|| {
                let (port, value) = as_integers(whole, wire);
                let copy = Node {
                    name: value.name.clone(),
                    op: Op::Elementwise(Program { steps: Vec::new() }),
                    inputs: vec![Operand {
                        source,
                        view: port.view.clone(),
                    }],
                    output: source,
                };
                (port, push(&mut segment, copy, value))
            });
        segment.outputs.push(output);
    }
    segment
}

/// Adds a node, with `value` as its output.
fn push(segment: &mut Network, node: Node, value: Value) -> ValueId {
    let (output, producer) = (
        ValueId::new(segment.values.len()),
        NodeId::new(segment.nodes.len()),
    );
    segment.values.push(Value {
        producer: Some(producer),
        ..value
    });
    segment.nodes.push(Node { output, ..node });
    output
}

/// A value that crosses a cut, with a scale of 1.
fn as_integers(whole: &Network, wire: usize) -> (Port, Value) {
    let value = &whole.values[wire];
    let port = Port {
        name: format!("wire_{wire}"),
        view: View::whole(&value.shape),
        dims: value.shape.clone(),
        is_integer: true,
        ..whole.outputs[0].0.clone()
    };
    let grid = Grid {
        scale: Table::scalar(1.0),
        offset: Table::scalar(0.0),
        range: value.grid.range,
    };
    (
        port,
        Value {
            grid,
            ..value.clone()
        },
    )
}

/// Each region is an array of the segment's own. The chain has the model's prefix and final steps.
pub(super) fn interface(segment: &Network) -> Interface {
    let mut names = BTreeSet::new();
    let distinct = segment
        .inputs
        .iter()
        .filter(|(port, _)| names.insert(&port.name));
    let input = |(port, _): &(Port, _)| Input {
        name: port.name.clone(),
        shape: port.dims.clone(),
        element: samples::Element::Float,
    };
    let output = |(index, (port, _)): (usize, &(Port, _))| Output {
        name: port.name.clone(),
        shape: port.dims.clone(),
        source: OutputSource::Region(index),
        steps: Vec::new(),
    };
    Interface {
        inputs: distinct.map(input).collect(),
        prefix: None,
        outputs: segment.outputs.iter().enumerate().map(output).collect(),
    }
}

/// The bytes that cross the boundary before a node, less the model's inputs, which the host gives
/// to each segment itself.
pub(super) fn bytes_across(whole: &Network, node: usize) -> usize {
    let values = whole.values.iter().zip(last_readers(whole));
    let live = values.filter(|(value, reader)| {
        value.producer.is_some_and(|it| it.index() < node) && *reader >= Some(node)
    });
    live.map(|(value, _)| value.elements() * value.element.bytes())
        .sum()
}
