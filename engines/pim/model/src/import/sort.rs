//! Finds the nodes that some values depend on, and puts them in dependency order.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::error::{Result, refuse};
use crate::onnx;

/// The nodes that `values` depend on. A file that is already sorted keeps its order.
pub(crate) fn needed_nodes<'a, 'b>(
    graph: &'a onnx::Graph,
    values: impl Iterator<Item = &'b str>,
) -> Result<Vec<&'a onnx::Node>> {
    let producers = producers(graph)?;
    let producer = |name: &str| producers.get(name).copied();

    // `waiting[n]` is set for a needed node, and counts its inputs that are yet to be made.
    let mut waiting = vec![None; graph.node.len()];
    let mut readers = vec![Vec::new(); graph.node.len()];
    let mut unvisited: Vec<usize> = values.filter_map(producer).collect();
    while let Some(node) = unvisited.pop() {
        if waiting[node].is_none() {
            let mut sources = 0_usize;
            for source in graph.node[node].input.iter().filter_map(|it| producer(it)) {
                readers[source].push(node);
                unvisited.push(source);
                sources += 1;
            }
            waiting[node] = Some(sources);
        }
    }

    let is_ready = |node: &usize| waiting[*node] == Some(0);
    let mut ready: BTreeSet<usize> = (0..waiting.len()).filter(is_ready).collect();
    let mut sorted = Vec::new();
    while let Some(node) = ready.pop_first() {
        sorted.push(&graph.node[node]);
        for &reader in &readers[node] {
            waiting[reader] = waiting[reader].map(|sources| sources - 1);
            if waiting[reader] == Some(0) {
                ready.insert(reader);
            }
        }
    }
    if let Some(stuck) = waiting.iter().position(|sources| *sources > Some(0)) {
        let name = graph.node[stuck].label();
        refuse!(Invalid, "the graph has a cycle that leads to node `{name}`");
    }
    Ok(sorted)
}

fn producers(graph: &onnx::Graph) -> Result<HashMap<&str, usize>> {
    let inputs = graph.input.iter().map(|it| &it.name);
    let given: HashSet<_> = inputs
        .chain(graph.initializer.iter().map(|it| &it.name))
        .collect();
    let mut producers = HashMap::new();
    for (index, node) in graph.node.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), index).is_some() || given.contains(name) {
                refuse!(Invalid, "two values are called `{name}`; rename one");
            }
        }
    }
    Ok(producers)
}
