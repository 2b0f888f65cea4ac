//! Tidies the lowered graph: folds scaling into the node before it, and drops what is unused.

use super::lowering::shortest_factors;
use crate::error::{Result, refuse};
use crate::graph::{Factors, Graph, Node, Op, Shape, TensorId};

pub(crate) fn run(mut graph: Graph) -> Result<Graph> {
    if graph.outputs.is_empty() {
        refuse!(Invalid, "the graph has no outputs");
    }
    drop_unused_nodes(&mut graph);
    fold_scaling(&mut graph);
    drop_unused_tensors(&mut graph);
    graph.nodes.iter().try_for_each(check_finite)?;
    Ok(graph)
}

/// A node is unused when only its shape was asked for.
fn drop_unused_nodes(graph: &mut Graph) {
    let mut used = vec![false; graph.tensors.len()];
    for port in &graph.outputs {
        used[port.tensor.index()] = true;
    }
    for node in graph.nodes.iter().rev() {
        if used[node.output.index()] {
            node.inputs.iter().for_each(|id| used[id.index()] = true);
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
        let shape = graph.shape(node.output);
        if let (Op::Linear { factors, offset }, [input]) = (&node.op, &*node.inputs)
            && let (1, Some(producer)) = (reads[input.index()], producers[input.index()])
            && absorb(&mut graph.nodes[producer].op, &factors[0], offset, shape)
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
fn absorb(op: &mut Op, scale: &Factors, shift: &Factors, shape: Shape) -> bool {
    let at = |factors: &Factors, index: usize| factors[index % factors.len()];
    match op {
        Op::Conv(conv) if scale.len().max(shift.len()) <= shape.channels => {
            let depth = conv.weights.len() / shape.channels;
            let filters = conv.weights.chunks_mut(depth).zip(&mut conv.bias);
            for (channel, (filter, bias)) in filters.enumerate() {
                let scale = at(scale, channel);
                filter.iter_mut().for_each(|weight| *weight *= scale);
                *bias = *bias * scale + at(shift, channel);
            }
            true
        }
        Op::Linear { factors, offset } => {
            let affine = |own: &Factors, shift: &Factors| {
                let indices = 0..own.len().max(scale.len()).max(shift.len());
                let result = indices.map(|i| at(own, i) * at(scale, i) + at(shift, i));
                shortest_factors(result.collect(), shape)
            };
            for own in factors {
                *own = affine(own, &vec![0.0]);
            }
            *offset = affine(offset, shift);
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
    for id in outputs.chain(graph.nodes.iter_mut().flat_map(|node| &mut node.inputs)) {
        *id = new_ids[id.index()];
    }
}

fn check_finite(node: &Node) -> Result<()> {
    let finite = |values: &Vec<f32>| values.iter().all(|value| value.is_finite());
    let sound = match &node.op {
        Op::Conv(conv) => finite(&conv.weights) && finite(&conv.bias),
        Op::Linear { factors, offset } => factors.iter().all(finite) && finite(offset),
        Op::LeakyRelu { slope } => slope.is_finite(),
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
