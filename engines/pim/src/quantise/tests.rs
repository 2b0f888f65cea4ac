use super::network::Element::{Int8, Int16, Int32};
use super::*;
use crate::fixture::Fixture;

fn operators(name: &str) -> Vec<(&'static str, Element)> {
    let network = Fixture::new(name).network;
    let typed = |node: &Node| (node.op.name(), network.values[node.output].element);
    network.nodes.iter().map(typed).collect()
}

#[test]
fn a_convolution_and_its_residual_addition_round_once() {
    assert_eq!(
        operators("add_residual"),
        [("conv", Int32), ("elementwise", Int16), ("copy", Int16)]
    );
}

#[test]
fn attention_multiplies_16_bits_and_crossbars_are_fed_8() {
    let Fixture { network, graph, .. } = Fixture::new("masked_attention_layer");
    let widths = |name| {
        let nodes = network.nodes.iter().filter(|node| node.op.name() == name);
        Vec::from_iter(
            nodes
                .flat_map(|node| &node.inputs)
                .map(|input| network.element(input)),
        )
    };
    assert_eq!(
        (widths("matmul"), widths("conv")),
        (vec![Int16; 4], vec![Int8; 2])
    );
    assert_eq!(network.outputs.len(), graph.outputs.len());
}

/// What `sum` gives on `grid` for each of these integers, which it reads as its only input.
fn rounded(sum: impl Fn(Expression) -> Sum, grid: &Grid, integers: &[i32]) -> Vec<i32> {
    let input = Expression::whole(ValueId::new(0), &[integers.len()]);
    let (program, _) = sum(input).round(grid, TermBits(21)).compile();
    reference::run(&program, &[integers.len()], &[integers.into()])
}

fn grid(scale: f64, offset: f64, levels: i32) -> Grid {
    Grid {
        scale: Table::scalar(scale),
        offset: Table::scalar(offset),
        range: [-levels, levels],
    }
}

#[test]
fn a_sum_rounds_to_the_nearest_step_and_saturates() {
    let halves = |input| Sum::of(input, &grid(0.5, 10.0, 1000));
    let found = rounded(halves, &grid(2.0, 9.0, 127), &[0, 1, 3, -5, 1000, -1000]);
    assert_eq!(found, [1, 1, 1, -1, 127, -127]);
}

#[test]
fn a_sum_of_32_bits_does_not_overflow_at_its_bound() {
    let wide = |input| Sum::of(input, &grid(1e-6, 0.0, i32::MAX));
    let found = rounded(
        wide,
        &grid(0.1, 0.0, LEVELS_16),
        &[i32::MAX, -i32::MAX, 1_000_000],
    );
    assert!(
        found
            .iter()
            .zip([21475, -21475, 10])
            .all(|(a, b)| (a - b).abs() <= b.abs() / 500),
        "{found:?}"
    );
}
