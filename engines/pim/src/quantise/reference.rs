//! The plain integer evaluation of a quantised network, which every program must equal.
//!
//! It knows nothing of tiles, crossbars or cores.

use kiln_pim_model::graph::{Shape, Source, Window};

use super::network::{Conv, Curve, Element, Network, Node, Op, Rescale, ValueId};

/// The network's outputs, given each input's bytes in stored order.
///
/// `observe` sees each value as soon as it is computed, and may change it for those that follow.
pub(crate) fn evaluate(
    network: &Network,
    inputs: &[Vec<i8>],
    mut observe: impl FnMut(ValueId, &mut [i32]),
) -> Vec<Vec<i8>> {
    let mut values = vec![Vec::new(); network.values.len()];
    for (&(_, value), bytes) in network.inputs.iter().zip(inputs) {
        values[value.index()] = bytes.iter().copied().map(i32::from).collect();
        observe(value, &mut values[value.index()]);
    }
    for node in &network.nodes {
        let operands: Vec<&[i32]> = node
            .inputs
            .iter()
            .map(|v| values[v.index()].as_slice())
            .collect();
        values[node.output.index()] = apply(network, node, &operands);
        observe(node.output, &mut values[node.output.index()]);
        // Sums are large, and this node was their only reader.
        for input in node
            .inputs
            .iter()
            .filter(|&&v| network.values[v].element == Element::Int32)
        {
            values[input.index()] = Vec::new();
        }
    }
    let bytes =
        |(_, value): &(_, ValueId)| values[value.index()].iter().map(|&x| x as i8).collect();
    network.outputs.iter().map(bytes).collect()
}

fn apply(network: &Network, node: &Node, operands: &[&[i32]]) -> Vec<i32> {
    let to = network.shape(node.output);
    let from = |k: usize| network.shape(node.inputs[k]);
    match &node.op {
        Op::Conv(conv) => convolve(conv, operands[0], from(0), to),
        Op::SumPool { rows, columns } => {
            pool(*rows, *columns, operands[0], from(0), to, 0, |a, b| a + b)
        }
        Op::MaxPool { rows, columns } => {
            pool(*rows, *columns, operands[0], from(0), to, -128, i32::max)
        }
        Op::Product => operands[0]
            .iter()
            .zip(operands[1])
            .map(|(a, b)| a * b)
            .collect(),
        Op::Rescale(rescale) => (0..to.elements())
            .map(|i| rescale_one(rescale, operands, i))
            .collect(),
        Op::Curve(curve) => {
            let function = match curve {
                Curve::Sigmoid => |x: f64| 1.0 / (1.0 + (-x).exp()),
                Curve::Tanh => f64::tanh,
            };
            let map = |&x: &i32| (function(f64::from(x) / 65536.0) * 65536.0).round() as i32;
            operands[0].iter().map(map).collect()
        }
        Op::Concat => (0..to.height * to.width)
            .flat_map(|pixel| {
                let parts = operands.iter().enumerate();
                parts.flat_map(move |(k, data)| {
                    &data[pixel * from(k).channels..][..from(k).channels]
                })
            })
            .copied()
            .collect(),
        Op::Rearrange(sources) => sources
            .iter()
            .map(|source| match *source {
                Source::Zero => 0,
                Source::Element { input, offset } => operands[input as usize][offset as usize],
            })
            .collect(),
        Op::Export => operands[0].to_vec(),
    }
}

fn rescale_one(rescale: &Rescale, operands: &[&[i32]], element: usize) -> i32 {
    let entry = element % rescale.bias.len();
    let terms = operands.iter().zip(&rescale.multipliers);
    let sum: i64 = terms
        .map(|(data, m)| i64::from(data[element]) * i64::from(m[entry]))
        .sum();
    let result = (sum + i64::from(rescale.bias[entry])) >> rescale.shifts[entry];
    let (min, max) = rescale
        .clamp
        .map_or((i32::MIN, i32::MAX), |(min, max)| (min.into(), max.into()));
    result.clamp(min.into(), max.into()) as i32
}

fn convolve(conv: &Conv, input: &[i32], from: Shape, to: Shape) -> Vec<i32> {
    let depth = from.channels / conv.groups;
    let size = conv.rows.kernel * conv.columns.kernel * depth;
    let weights: Vec<i16> = conv.weights.iter().copied().map(i16::from).collect();
    let mut window = vec![0i16; size];
    let mut output = Vec::with_capacity(to.elements());
    for (y, x) in pixels(to) {
        for (group, filters) in weights
            .chunks_exact(weights.len() / conv.groups)
            .enumerate()
        {
            window.fill(0);
            for (row_tap, row) in conv.rows.taps(y, from.height) {
                for (column_tap, column) in conv.columns.taps(x, from.width) {
                    let pixel = &input
                        [(row * from.width + column) * from.channels + group * depth..][..depth];
                    let slots = &mut window[(row_tap * conv.columns.kernel + column_tap) * depth..];
                    slots
                        .iter_mut()
                        .zip(pixel)
                        .for_each(|(slot, &value)| *slot = value as i16);
                }
            }
            output.extend(
                filters
                    .chunks_exact(size)
                    .map(|filter| dot(filter, &window)),
            );
        }
    }
    output
}

/// The quantiser bounds every sum, so nothing wraps. Saying `wrapping` lets the loop vectorise in
/// builds that check for overflow.
fn dot(left: &[i16], right: &[i16]) -> i32 {
    let products = left
        .iter()
        .zip(right)
        .map(|(&a, &b)| i32::from(a).wrapping_mul(b.into()));
    products.fold(0, i32::wrapping_add)
}

fn pool(
    rows: Window,
    columns: Window,
    input: &[i32],
    from: Shape,
    to: Shape,
    start: i32,
    combine: impl Fn(i32, i32) -> i32,
) -> Vec<i32> {
    let mut output = vec![start; to.elements()];
    for ((y, x), result) in pixels(to).zip(output.chunks_exact_mut(to.channels)) {
        for (_, row) in rows.taps(y, from.height) {
            for (_, column) in columns.taps(x, from.width) {
                let pixel = &input[(row * from.width + column) * from.channels..];
                result
                    .iter_mut()
                    .zip(pixel)
                    .for_each(|(r, &value)| *r = combine(*r, value));
            }
        }
    }
    output
}

fn pixels(shape: Shape) -> impl Iterator<Item = (usize, usize)> {
    (0..shape.height).flat_map(move |y| (0..shape.width).map(move |x| (y, x)))
}
