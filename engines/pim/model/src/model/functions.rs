//! Replaces each call of a function that the model defines with that function's nodes.

use std::collections::HashMap;

use crate::Limits;
use crate::error::{Result, refuse};
use crate::onnx::{Attribute, Function, Model, Node};

/// Calls nest no deeper than this, unless a function calls itself.
const MAX_DEPTH: usize = 64;

pub(super) fn inline(model: &mut Model, limits: &Limits) -> Result<()> {
    let functions = std::mem::take(&mut model.functions);
    let Some(graph) = model.graph.as_mut().filter(|_| !functions.is_empty()) else {
        return Ok(());
    };
    for set in functions.iter().flat_map(|function| &function.opset_import) {
        if !model
            .opset_import
            .iter()
            .any(|own| own.domain == set.domain)
        {
            model.opset_import.push(set.clone());
        }
    }
    let by_name = functions
        .iter()
        .map(|it| ([&*it.domain, &it.name, &it.overload], it));
    let by_name: HashMap<_, _> = by_name.collect();

    let nodes = std::mem::take(&mut graph.node).into_iter();
    let mut due = Vec::from_iter(nodes.rev().map(|node| (node, 0)));
    let mut calls = 0;
    while let Some((node, depth)) = due.pop() {
        let Some(function) = by_name.get(&[&*node.domain, &node.op_type, &node.overload]) else {
            graph.node.push(node);
            continue;
        };
        if depth == MAX_DEPTH {
            refuse!(Invalid, "the function `{}` calls itself", node.operator());
        }
        calls += 1;
        limits.check_nodes(calls + graph.node.len() + due.len() + function.node.len())?;
        let body = expand(function, &node, calls).into_iter().rev();
        due.extend(body.map(|node| (node, depth + 1)));
    }
    Ok(())
}

/// The function's nodes, with the call's inputs, outputs and attributes in them.
fn expand(function: &Function, call: &Node, number: usize) -> Vec<Node> {
    let rename = |name: &String| match function.input.iter().position(|it| it == name) {
        Some(index) => call.input.get(index).cloned().unwrap_or_default(),
        None if name.is_empty() => String::new(),
        None => format!("{}#{number}/{name}", function.name),
    };
    let bind = |attribute: &Attribute| {
        if attribute.reference.is_empty() {
            return Some(attribute.clone());
        }
        let mut given = call.attribute.iter().chain(&function.defaults);
        Some(Attribute {
            name: attribute.name.clone(),
            ..given.find(|it| it.name == attribute.reference)?.clone()
        })
    };
    let body = function.node.iter().map(|node| Node {
        name: format!("{}/{}", call.label(), node.label()),
        input: node.input.iter().map(rename).collect(),
        output: node.output.iter().map(rename).collect(),
        attribute: node.attribute.iter().filter_map(bind).collect(),
        ..node.clone()
    });
    let results = function.output.iter().zip(&call.output);
    let results = results.filter(|(_, outer)| !outer.is_empty());
    let results = results.map(|(own, outer)| Node::new("Identity", [rename(own)], outer));
    body.chain(results).collect()
}
