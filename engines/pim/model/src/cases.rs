//! Small models that between them use every supported operator, for testing from end to end.
//!
//! Each is named for what it exercises, and is scaled for inputs with a deviation of about 1, such
//! as those of [`seeded_inputs`](crate::seeded_inputs).

mod arithmetic;
mod dense;
mod host;
pub mod layers;
mod movement;
mod windows;

use crate::Model;
use crate::builder::{Builder, NodeBuilder};

/// The usual input: odd, unequal sides, so that a mixed-up axis shows.
const IMAGE: &[usize] = &[1, 4, 7, 9];

/// Every case. [`Model::name`] tells them apart.
pub fn all() -> Vec<Model> {
    let mut cases = Cases(Vec::new());
    windows::add(&mut cases);
    dense::add(&mut cases);
    arithmetic::add(&mut cases);
    movement::add(&mut cases);
    host::add(&mut cases);
    for operator in layers::UNARY {
        cases.single(
            &format!("{}_alone", operator.to_lowercase()),
            layers::OPSET,
            IMAGE,
            operator,
            |it| it,
        );
    }
    for (name, layer) in layers::LAYERS {
        let shape = [IMAGE[1], IMAGE[2], IMAGE[3]];
        cases.add(&format!("{name}_layer"), layers::OPSET, IMAGE, |net, x| {
            layer(net, x, shape)
        });
    }
    cases.0
}

/// The case with this name.
pub fn named(name: &str) -> Option<Model> {
    all().into_iter().find(|model| model.name() == name)
}

struct Cases(Vec<Model>);

/// Sets a node's attributes.
type Attributes = fn(NodeBuilder) -> NodeBuilder;

impl Cases {
    /// A model with one input, of shape `dims`, whose output is what `body` returns.
    fn add(
        &mut self,
        name: &str,
        opset: i64,
        dims: &[usize],
        body: impl FnOnce(&mut Builder, &str) -> String,
    ) {
        let mut net = Builder::new(name, opset);
        let input = net.input("x", dims);
        let output = body(&mut net, &input);
        net.output(&output);
        self.0.push(net.finish());
    }

    /// A model of one node.
    fn single(&mut self, name: &str, opset: i64, dims: &[usize], operator: &str, set: Attributes) {
        self.add(name, opset, dims, |net, x| {
            set(net.node(operator, &[x])).output()
        });
    }
}

/// A convolution with a bias, whose weights have the shape `dims`.
fn conv<'a>(net: &'a mut Builder, input: &str, dims: &[usize]) -> NodeBuilder<'a> {
    let (weights, bias) = (net.weights(dims), net.random(&dims[..1], 0.0, 0.3));
    net.node("Conv", &[input, &weights, &bias])
}

/// A 1 x 1 convolution of [`IMAGE`] that keeps its shape.
fn mix(net: &mut Builder, input: &str) -> String {
    conv(net, input, &[4, 4, 1, 1]).output()
}

/// A Gemm as PyTorch exports a linear layer.
fn linear(net: &mut Builder, input: &str, [outputs, inputs]: [usize; 2]) -> String {
    let (weights, bias) = (
        net.weights(&[outputs, inputs]),
        net.random(&[outputs], 0.0, 0.3),
    );
    net.node("Gemm", &[input, &weights, &bias])
        .int("transB", 1)
        .output()
}

/// A node whose inputs after the first are lists of integers.
fn with_lists<'a>(
    net: &'a mut Builder,
    operator: &str,
    input: &str,
    lists: &[&[i64]],
) -> NodeBuilder<'a> {
    let lists = Vec::from_iter(lists.iter().map(|list| net.ints(list)));
    let inputs = Vec::from_iter([input].into_iter().chain(lists.iter().map(String::as_str)));
    net.node(operator, &inputs)
}

fn reshape(net: &mut Builder, input: &str, shape: &[i64]) -> String {
    with_lists(net, "Reshape", input, &[shape]).output()
}

fn transpose(net: &mut Builder, input: &str, permutation: &[i64]) -> String {
    net.node("Transpose", &[input])
        .ints("perm", permutation)
        .output()
}
