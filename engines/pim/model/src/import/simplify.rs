//! Tidies the lowered graph: fuses functions, folds scaling into the node before it, and drops what
//! is unused.

use std::collections::HashMap;

use super::fuse::fuse_functions;
use super::lowering::Upload;
use crate::error::{Result, refuse};
use crate::graph::{Graph, Node, Op, Table, TensorId};

pub(super) fn run(
    mut graph: Graph,
    uploads: &HashMap<String, Upload>,
    is_quantised: bool,
) -> Result<Graph> {
    if graph.outputs.is_empty() {
        refuse!(
            Unsupported,
            "no output depends on the model's inputs, so the chip has nothing to do"
        );
    }
    drop_unused_nodes(&mut graph);
    fuse_functions(&mut graph);
    drop_unused_nodes(&mut graph);
    fold_scaling(&mut graph);
    let reads = graph.reader_counts();
    (graph.inputs)
        .retain(|port| reads[port.tensor.index()] > 0 || !uploads.contains_key(&port.name));
    drop_unused_tensors(&mut graph);
    graph.nodes.iter().try_for_each(check_finite)?;
    if is_quantised {
        // The file's values differ from the graph's by the file's own rounding.
        graph.tensors.iter_mut().for_each(|it| it.in_onnx = None);
    }
    Ok(graph)
}

fn drop_unused_nodes(graph: &mut Graph) {
    let mut used = vec![false; graph.tensors.len()];
    for port in &graph.outputs {
        used[port.tensor.index()] = true;
    }
    for node in graph.nodes.iter().rev() {
        if used[node.output.index()] {
            node.inputs
                .iter()
                .for_each(|it| used[it.source.index()] = true);
        }
    }
    graph.nodes.retain(|node| used[node.output.index()]);
}

/// Folds each `factor * x + offset`, such as a batch norm or a bias, into the node that makes `x`
/// if nothing else reads `x`.
fn fold_scaling(graph: &mut Graph) {
    let reads = graph.reader_counts();
    let mut producers: Vec<Option<usize>> = vec![None; graph.tensors.len()];
    for node in std::mem::take(&mut graph.nodes) {
        if let (Op::Linear { factors, offset }, [input]) = (&node.op, &*node.inputs)
            && let (1, Some(producer)) =
                (reads[input.source.index()], producers[input.source.index()])
            && graph.is_identity(input)
            && absorb(&mut graph.nodes[producer].op, &factors[0], offset)
        {
            graph.nodes[producer].output = node.output;
            producers[node.output.index()] = Some(producer);
        } else {
            producers[node.output.index()] = Some(graph.nodes.len());
            graph.nodes.push(node);
        }
    }
}

/// Makes `op` compute `scale * op + shift`, if it can.
fn absorb(op: &mut Op, scale: &Table<f32>, shift: &Table<f32>) -> bool {
    match op {
        Op::Conv(conv) if scale.is_per_channel() && shift.is_per_channel() => {
            let depth = conv.weights.len() / conv.bias.len();
            let filters = conv.weights.chunks_mut(depth).zip(&mut conv.bias);
            for (channel, (filter, bias)) in filters.enumerate() {
                let scale = scale.of_channel(channel);
                filter.iter_mut().for_each(|weight| *weight *= scale);
                *bias = *bias * scale + shift.of_channel(channel);
            }
            true
        }
        Op::Linear { factors, offset } => {
            for own in factors {
                *own = own.zip(scale, |a, b| a * b);
            }
            *offset = offset.zip(scale, |a, b| a * b).zip(shift, |a, b| a + b);
            true
        }
        _ => false,
    }
}

/// Renumbers the tensors: the inputs, then each node's output.
fn drop_unused_tensors(graph: &mut Graph) {
    let old = std::mem::take(&mut graph.tensors);
    let mut new_ids = vec![TensorId(0); old.len()];
    let inputs = graph.inputs.iter_mut().map(|port| &mut port.tensor);
    for id in inputs.chain(graph.nodes.iter_mut().map(|node| &mut node.output)) {
        new_ids[id.index()] = TensorId(graph.tensors.len() as u32);
        graph.tensors.push(old[id.index()].clone());
        *id = new_ids[id.index()];
    }
    let outputs = graph.outputs.iter_mut().map(|port| &mut port.tensor);
    let operands = graph.nodes.iter_mut().flat_map(|node| &mut node.inputs);
    for id in outputs.chain(operands.map(|operand| &mut operand.source)) {
        *id = new_ids[id.index()];
    }
}

fn check_finite(node: &Node) -> Result<()> {
    let finite = |values: &[f32]| values.iter().all(|value| value.is_finite());
    let sound = match &node.op {
        Op::Conv(conv) => finite(&conv.weights) && finite(&conv.bias),
        Op::Linear { factors, offset } => {
            factors.iter().chain([offset]).all(|it| finite(it.values()))
        }
        Op::Clip { min, max } => *min < f32::INFINITY && *max > f32::NEG_INFINITY,
        _ => true,
    };
    if !sound {
        refuse!(
            Invalid,
            "node `{}` has NaN or infinity among its weights, or in constants folded into them, \
             which cannot be quantised; check the trained model",
            node.name
        );
    }
    Ok(())
}
