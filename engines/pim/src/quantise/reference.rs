//! The plain integer evaluation of a quantised network, which every program must equal.
//!
//! It knows nothing of tiles, crossbars or cores. The quantiser bounds every sum, so nothing wraps:
//! saying `wrapping` only lets loops vectorise in builds that check for overflow.

mod products;

use std::borrow::Cow;

use kiln_pim_model::graph::{Reduction, concat};

use super::network::{Network, Node, Op, ValueId};
use super::program::{Arithmetic, FIXED_ONE, Program, Source, Step};

/// The network's outputs, given each input's integers in stored order.
///
/// `observe` sees each value as soon as it is computed, and may change it for those that follow.
pub(crate) fn evaluate(
    network: &Network,
    inputs: &[Vec<i32>],
    mut observe: impl FnMut(ValueId, &mut [i32]),
) -> Vec<Vec<i32>> {
    let mut values = vec![Vec::new(); network.values.len()];
    let mut reads_left = vec![0_usize; network.values.len()];
    for input in network.nodes.iter().flat_map(|node| &node.inputs) {
        reads_left[input.source.index()] += 1;
    }
    for (&(_, value), integers) in network.inputs.iter().zip(inputs) {
        values[value.index()].clone_from(integers);
        observe(value, &mut values[value.index()]);
    }
    for node in &network.nodes {
        let operands = node
            .inputs
            .iter()
            .map(|it| it.view.read(&values[it.source.index()]));
        values[node.output.index()] = apply(network, node, &Vec::from_iter(operands));
        observe(node.output, &mut values[node.output.index()]);
        for input in node.inputs.iter().map(|it| it.source.index()) {
            reads_left[input] -= 1;
            if reads_left[input] == 0 {
                values[input] = Vec::new();
            }
        }
    }
    let output = |(_, value): &(_, ValueId)| std::mem::take(&mut values[value.index()]);
    network.outputs.iter().map(output).collect()
}

fn apply(network: &Network, node: &Node, operands: &[Cow<[i32]>]) -> Vec<i32> {
    let shape = network.shape(node.output);
    let row = || node.inputs[0].view.row().0;
    match &node.op {
        Op::Conv(conv) => products::convolve(conv, network.slide(node, conv.windows), &operands[0]),
        Op::MatMul => products::mat_mul([&operands[0], &operands[1]], shape, row()),
        &Op::Pool(Reduction::Sum, windows) => {
            network
                .slide(node, windows)
                .fold(&operands[0], 0, i32::wrapping_add)
        }
        &Op::Pool(Reduction::Max, windows) => {
            network
                .slide(node, windows)
                .fold(&operands[0], i32::MIN, i32::max)
        }
        Op::Reduce(Reduction::Sum) => {
            let sum = |row: &[i32]| row.iter().copied().fold(0, i32::wrapping_add);
            operands[0].chunks(row()).map(sum).collect()
        }
        Op::Reduce(Reduction::Max) => {
            let most = |row: &[i32]| row.iter().copied().fold(i32::MIN, i32::max);
            operands[0].chunks(row()).map(most).collect()
        }
        Op::Elementwise(program) => run(program, shape, operands),
        Op::Concat { axis } => concat(operands, shape[..*axis].iter().product()),
    }
}

/// Each step over the whole tensor, in place where its argument is not needed again.
pub(super) fn run(program: &Program, shape: &[usize], operands: &[Cow<[i32]>]) -> Vec<i32> {
    let mut last_reader = vec![0; program.steps.len()];
    for (index, step) in program.steps.iter().enumerate() {
        for source in step.sources() {
            if let Source::Step(earlier) = *source {
                last_reader[earlier] = index;
            }
        }
    }
    let mut results: Vec<Vec<i32>> = Vec::new();
    for (index, step) in program.steps.iter().enumerate() {
        let sources = step.sources();
        let mut values = match &sources[0] {
            Source::Input(input) => operands[*input].to_vec(),
            Source::Constant(table) => table.expanded(shape),
            &Source::Step(earlier)
                if last_reader[earlier] == index && sources.get(1) != Some(&sources[0]) =>
            {
                std::mem::take(&mut results[earlier])
            }
            &Source::Step(earlier) => results[earlier].clone(),
        };
        let second = match sources.get(1) {
            Some(Source::Input(input)) => &*operands[*input],
            Some(Source::Step(earlier)) => &results[*earlier],
            _ => &[],
        };
        perform(step, shape, &mut values, second);
        if let Some(&Source::Step(earlier)) = sources
            .get(1)
            .filter(|it| matches!(it, Source::Step(it) if last_reader[*it] == index))
        {
            results[earlier] = Vec::new();
        }
        results.push(values);
    }
    results.pop().unwrap_or_else(|| operands[0].to_vec())
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn perform(step: &Step<Source>, shape: &[usize], values: &mut [i32], second: &[i32]) {
    macro_rules! combine {
        ($with:expr, $f:expr) => {
            match $with {
                Source::Constant(table) => table.apply(shape, values, |a, b| *a = $f(*a, b)),
                _ => (values.iter_mut().zip(second)).for_each(|(a, &b)| *a = $f(*a, b)),
            }
        };
    }
    match step {
        Step::Binary(Arithmetic::Add, [_, with]) => combine!(with, i32::wrapping_add),
        Step::Binary(Arithmetic::Multiply, [_, with]) => combine!(with, i32::wrapping_mul),
        Step::Binary(Arithmetic::ShiftRight, [_, with]) => {
            combine!(with, |a: i32, b| a.wrapping_shr(b as u32))
        }
        Step::AtLeast(_, least) => values.iter_mut().for_each(|it| *it = (*it).max(*least)),
        Step::AtMost(_, most) => values.iter_mut().for_each(|it| *it = (*it).min(*most)),
        Step::Sigmoid(_) => {
            for it in values {
                *it =
                    (1.0 / (1.0 + (-f64::from(*it) / FIXED_ONE).exp()) * FIXED_ONE).round() as i32;
            }
        }
    }
}
