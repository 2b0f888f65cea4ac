//! Finds the nodes that together are one function of one tensor, such as a GELU that an exporter
//! has spelt out, and replaces them with that function.

use std::sync::Arc;

use crate::graph::{Function, Graph, Node, Op, Operand, Primitive};

/// A larger function is left in pieces, since its shared parts are evaluated again.
const MAX_SIZE: usize = 64;

/// A tensor, as a function of a view of an earlier one.
#[derive(Clone)]
struct Derived {
    root: Operand,
    function: Arc<Function>,
}

pub(super) fn fuse_functions(graph: &mut Graph) {
    // A tensor that must exist anyway is the root for its readers. Which must shows only once the
    // functions are known, so they are found twice.
    let mut is_root = vec![false; graph.tensors.len()];
    let derived = derive_all(graph, &is_root);
    let others = graph
        .nodes
        .iter()
        .filter(|it| derived[it.output.index()].is_none());
    let read = others
        .flat_map(|node| &node.inputs)
        .map(|input| input.source);
    for tensor in read.chain(graph.outputs.iter().map(|port| port.tensor)) {
        is_root[tensor.index()] = true;
    }
    let derived = derive_all(graph, &is_root);

    for node in &mut graph.nodes {
        let is_simple = matches!(node.op, Op::Linear { .. } | Op::Clip { .. } | Op::Multiply)
            && node.inputs.iter().all(|it| *it == node.inputs[0]);
        if let Some(Derived { root, function }) = &derived[node.output.index()]
            && !is_simple
        {
            node.op = Op::Function((**function).clone());
            node.inputs = vec![root.clone()];
        }
    }
}

fn derive_all(graph: &Graph, is_root: &[bool]) -> Vec<Option<Derived>> {
    let mut derived: Vec<Option<Derived>> = vec![None; graph.tensors.len()];
    for node in &graph.nodes {
        let of_operand = |operand: &Operand| {
            let source = operand.source.index();
            let is_open = !is_root[source] && graph.is_identity(operand);
            let known = derived[source].clone().filter(|_| is_open);
            known.unwrap_or_else(|| Derived {
                root: operand.clone(),
                function: Function::Argument.into(),
            })
        };
        let inputs = Vec::from_iter(node.inputs.iter().map(of_operand));
        derived[node.output.index()] = derive(node, &inputs);
    }
    derived
}

fn derive(node: &Node, inputs: &[Derived]) -> Option<Derived> {
    let root = inputs.first()?.root.clone();
    if inputs.iter().any(|input| input.root != root) {
        return None;
    }
    let first = &inputs[0].function;
    let function = match &node.op {
        Op::Function(function) => function.of(first),
        &Op::Clip { min, max } => Function::from(Primitive::Clip(min.into(), max.into())).of(first),
        Op::Multiply => Function::Product(first.clone(), inputs[1].function.clone()).into(),
        Op::Linear { factors, offset } => {
            let terms = factors.iter().zip(inputs);
            let terms =
                terms.map(|(factor, it)| Some((factor.uniform()?.into(), it.function.clone())));
            Function::Sum(offset.uniform()?.into(), terms.collect::<Option<_>>()?).into()
        }
        _ => return None,
    };
    (function.size() <= MAX_SIZE).then_some(Derived { root, function })
}
