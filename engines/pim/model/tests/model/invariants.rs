//! Whatever model comes in, import either refuses them or returns a graph that keeps its promises.

use kiln_pim_model::builder::Builder;
use kiln_pim_model::graph::{Graph, Op, Reduction, Slide, Table, Window};
use kiln_pim_model::{Limits, evaluate, seeded_inputs, supported_operators};
use rand_pcg::Pcg32;
use rand_pcg::rand_core::{RngCore, SeedableRng};

/// What the documentation of [`Graph`] and its operators says.
pub(crate) fn check(graph: &Graph) {
    let mut made = vec![false; graph.tensors.len()];
    let mut used = made.clone();
    for port in &graph.inputs {
        (made[port.tensor.index()], used[port.tensor.index()]) = (true, true);
    }
    for node in &graph.nodes {
        for input in &node.inputs {
            assert!(made[input.source.index()]);
            used[input.source.index()] = true;
            input
                .view
                .for_each(|at| assert!(at < graph.tensor(input.source).elements()));
        }
        assert!(!std::mem::replace(&mut made[node.output.index()], true));
        let inputs = Vec::from_iter(node.inputs.iter().map(|it| &*it.view.dims));
        check_op(&node.op, &inputs, graph.shape(node.output));
    }
    for port in graph.inputs.iter().chain(&graph.outputs) {
        assert!(port.view.is_permutation_of(graph.shape(port.tensor)));
        assert_eq!(port.dims.iter().product::<usize>(), port.view.elements());
        used[port.tensor.index()] = true;
    }
    assert!(made.iter().chain(&used).all(|&it| it));
    assert!(
        graph
            .tensors
            .iter()
            .all(|it| !it.shape.is_empty() && it.elements() > 0)
    );
}

fn check_op(op: &Op, inputs: &[&[usize]], to: &[usize]) {
    let (alike, last) = (inputs.iter().all(|it| *it == to), to.len() - 1);
    let filled =
        |window: Window, outputs, extent| (0..outputs).all(|at| window.taps(at, extent).len() > 0);
    let holds = match op {
        Op::Conv(conv) => {
            let slide @ Slide { from, to, .. } = Slide::new(conv.windows, inputs[0], to);
            let depth = slide.kernel() * from.channels / conv.groups;
            (conv.weights.len(), conv.bias.len()) == (depth * to.channels, to.channels)
                && (from.channels % conv.groups, to.channels % conv.groups) == (0, 0)
        }
        Op::MatMul => {
            let ([a, b], stack) = ([inputs[0], inputs[1]], &to[..last - 1]);
            a == [stack, &[to[last - 1], a[last]]].concat()
                && b == [stack, &[to[last], a[last]]].concat()
        }
        &Op::Pool(reduction, windows @ [rows, columns]) => {
            let Slide { from, to, .. } = Slide::new(windows, inputs[0], to);
            let is_filled =
                filled(rows, to.height, from.height) && filled(columns, to.width, from.width);
            (from.batch, from.channels) == (to.batch, to.channels)
                && (is_filled || reduction == Reduction::Sum)
        }
        Op::Reduce(_) => inputs[0][..last] == to[..last] && to[last] == 1,
        Op::Linear { factors, offset } => {
            let fits = |table: &Table<f32>| {
                let mut axes = table.dims().iter().rev().zip(to.iter().rev());
                table.dims().len() <= to.len() && axes.all(|(own, size)| [1, *size].contains(own))
            };
            alike && factors.len() == inputs.len() && factors.iter().all(fits) && fits(offset)
        }
        Op::Multiply => alike && inputs.len() == 2,
        Op::Clip { min, max } => alike && min <= max,
        Op::Function(_) => alike,
        &Op::Concat { axis } => {
            let others = |dims: &[usize]| [&dims[..axis], &dims[axis + 1..]].concat();
            inputs.iter().all(|it| others(it) == others(to))
                && inputs.iter().map(|it| it[axis]).sum::<usize>() == to[axis]
        }
    };
    assert!(holds, "{op:?} from {inputs:?} to {to:?}");
}

#[test]
fn extreme_operands_never_panic() {
    const EXTREMES: [i64; 9] = [
        i64::MIN,
        -(1 << 31),
        -2,
        -1,
        0,
        1,
        3,
        (1 << 31) - 1,
        i64::MAX,
    ];
    const ATTRIBUTES: &str =
        "axis axes perm pads strides dilations kernel_shape group split starts ends ceil_mode";
    let limits = Limits {
        tensor_elements: 1 << 13,
        ..Limits::default()
    };
    let operators =
        Vec::from_iter(supported_operators().chain(["Range", "Mod", "ConstantOfShape"]));
    let mut random = Pcg32::seed_from_u64(0);
    let mut below = |bound: usize| random.next_u32() as usize % bound;
    let mut accepted = 0;
    for _ in 0..60_000 {
        let mut net = Builder::new("extreme", [9, 11, 13, 19][below(4)]);
        let mut values = vec![net.input("x", &[1, 2, 3, 2][..below(5)])];
        for _ in 0..=below(3) {
            let mut list = || {
                Vec::from_iter((0..[0, 1, 1, 2, 4, 8][below(6)]).map(|_| match below(3) {
                    0 => EXTREMES[below(EXTREMES.len())],
                    _ => below(3) as i64,
                }))
            };
            let lists: [Vec<i64>; 5] = std::array::from_fn(|_| list());
            let dims = Vec::from_iter((0..below(5)).map(|_| [0, 1, 1, 2, 2, 3][below(6)]));
            let mut pool = vec![
                String::new(),
                net.random(&dims, 1.0, 1.0),
                values[below(values.len())].clone(),
            ];
            pool.extend(lists[..3].iter().map(|it| net.ints(it)));
            let mut inputs = Vec::from_iter((0..=below(4)).map(|_| &*pool[below(pool.len())]));
            if below(5) > 0 {
                inputs[0] = &values[values.len() - 1];
            }
            let mut node = net.node(operators[below(operators.len())], &inputs);
            for name in ATTRIBUTES.split(' ') {
                node = match below(10) {
                    0 | 1 => node.ints(name, &lists[3 + below(2)]),
                    2 => node.int(name, EXTREMES[below(EXTREMES.len())]),
                    _ => node,
                };
            }
            values.push(node.output());
        }
        net.output(&values[values.len() - 1]);
        if let Ok(graph) = net.finish().import(&limits) {
            check(&graph);
            evaluate(&graph, &seeded_inputs(&graph, 0));
            accepted += 1;
        }
    }
    assert!(accepted > 1000, "{accepted}");
}
