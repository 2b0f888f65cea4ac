//! What import makes of a model: few nodes, and no copy that could be avoided.

use kiln_pim_model::builder::Builder;
use kiln_pim_model::graph::{Graph, Op, Order, Shape};
use kiln_pim_model::{Limits, cases, evaluate, to_onnx_order, to_stored_order};

fn case(name: &str) -> Graph {
    cases::named(name)
        .unwrap()
        .import(&Limits::default())
        .unwrap()
}

fn operators(graph: &Graph) -> String {
    let name = |op: &Op| {
        String::from_iter(
            format!("{op:?}")
                .chars()
                .take_while(|it| it.is_alphabetic()),
        )
    };
    Vec::from_iter(graph.nodes.iter().map(|node| name(&node.op))).join(" ")
}

#[test]
fn scaling_folds_and_moves_cancel() {
    for (name, expected) in [
        ("batch_norm_into_conv", "Conv"),
        ("batch_norm_into_gemm", "Conv"),
        ("batch_norm_of_a_shared_conv", "Conv Linear Linear"),
        ("batch_norm_after_relu", "Conv Clip Linear"),
        ("normalise_then_conv", "Linear Conv"),
        ("mat_mul_with_low_rank_weights_and_bias", "Conv"),
        ("mat_mul_with_weights_first", "Conv"),
        ("gemm_of_flattened_map", "Conv"),
        ("gemm_of_flattened_pixels", "Conv Conv"),
        ("view_with_computed_shape", "Conv"),
        ("channels_last_ports", "Conv"),
        ("pad_into_conv", "Conv"),
        ("pad_into_average_pool", "AveragePool"),
        ("pad_before_max_pool", "Rearrange MaxPool"),
        ("mean_with_channels_last", "AveragePool"),
        ("mean_of_channels", "Conv"),
        ("concat_channels", "Conv Concat Clip"),
        ("shuffle_unit", "Rearrange Conv Rearrange Conv"),
        ("dropout", "Conv"),
        ("softmax", "Conv"),
    ] {
        assert_eq!(operators(&case(name)), expected, "{name}");
    }
}

#[test]
fn ports_keep_their_onnx_shapes_with_a_batch_of_one() {
    let graph = case("conv_symbolic_batch");
    assert_eq!(
        (&*graph.inputs[0].dims, &*graph.outputs[0].dims),
        (&[1, 4, 7, 9][..], &[1, 3, 5, 7][..])
    );
    assert_eq!(case("mat_mul_by_vector").outputs[0].dims, [1, 6]);
    assert_eq!(
        case("softmax_of_trailing_axes").outputs[0].softmax_axes,
        Some(1..4)
    );
    assert_eq!(
        case("channels_last_ports").inputs[0].order,
        Order::ChannelsLast
    );
}

#[test]
fn stored_order_has_the_channel_innermost() {
    let shape = Shape {
        height: 1,
        width: 3,
        channels: 2,
    };
    let (planes, pixels) = ([1, 2, 3, 10, 20, 30], [1, 10, 2, 20, 3, 30]);
    assert_eq!(
        to_stored_order(&planes, shape, Order::ChannelsFirst),
        pixels
    );
    assert_eq!(to_onnx_order(&pixels, shape, Order::ChannelsFirst), planes);
    assert_eq!(to_stored_order(&pixels, shape, Order::ChannelsLast), pixels);
}

/// The output of a model of a sequence 1, 2, 3, 4.
fn of_counting(body: impl FnOnce(&mut Builder, &str) -> String) -> (String, Vec<f32>) {
    let mut net = Builder::new("counting", 19);
    let input = net.input("x", &[1, 1, 4]);
    let output = body(&mut net, &input);
    net.output(&output);
    let graph = net.finish().import(&Limits::default()).unwrap();
    let mut tensors = evaluate(&graph, &[vec![1.0, 2.0, 3.0, 4.0]]);
    (
        operators(&graph),
        tensors.swap_remove(graph.outputs[0].tensor.index()),
    )
}

#[test]
fn pads_that_tract_cannot_check_follow_the_specification() {
    let pad = |mode: &'static str, [before, after]: [i64; 2]| {
        of_counting(|net, x| {
            let pads = net.ints(&[0, 0, before, 0, 0, after]);
            net.node("Pad", &[x, &pads]).text("mode", mode).output()
        })
    };
    assert_eq!(pad("wrap", [1, 2]).1, [4.0, 1.0, 2.0, 3.0, 4.0, 1.0, 2.0]);
    assert_eq!(pad("constant", [-1, 1]).1, [2.0, 3.0, 4.0, 0.0]);
    assert_eq!(pad("edge", [2, -2]).1, [1.0, 1.0, 1.0, 2.0]);
}

#[test]
fn a_max_pool_absorbs_padding_of_minus_infinity() {
    let (operators, values) = of_counting(|net, x| {
        let (pads, fill) = (net.ints(&[0, 0, 1, 0, 0, 1]), net.scalar(f32::NEG_INFINITY));
        let negative = net.apply("Neg", &[x]);
        let padded = net.apply("Pad", &[&negative, &pads, &fill]);
        net.node("MaxPool", &[&padded])
            .ints("kernel_shape", &[2])
            .output()
    });
    assert_eq!(
        (&*operators, &*values),
        ("Linear MaxPool", &[-1.0, -1.0, -2.0, -3.0, -4.0][..])
    );
}

#[test]
fn arithmetic_on_constants_is_folded() {
    type Operands<'a> = &'a [&'a [i64]];
    let cases: [(&str, Operands, [f32; 4]); 11] = [
        ("Range", &[&[7], &[-1], &[-2]], [7.0, 5.0, 3.0, 1.0]),
        (
            "Mod",
            &[&[-7, 7, 5, 6], &[3, -3, 3, 3]],
            [2.0, -2.0, 2.0, 0.0],
        ),
        ("Div", &[&[-7, 7, 5, 6], &[2]], [-3.0, 3.0, 2.0, 3.0]),
        ("Pow", &[&[2], &[0, 1, 2, 3]], [1.0, 2.0, 4.0, 8.0]),
        (
            "Max",
            &[&[1, 5, -4, 0], &[2], &[0, 0, 0, 9]],
            [2.0, 5.0, 2.0, 9.0],
        ),
        ("Min", &[&[1, 5, -4, 0], &[2]], [1.0, 2.0, -4.0, 0.0]),
        (
            "Where",
            &[&[1, 0, 0, 1], &[5], &[1, 2, 3, 4]],
            [5.0, 2.0, 3.0, 5.0],
        ),
        ("Less", &[&[1, 2, 3, 4], &[3]], [1.0, 1.0, 0.0, 0.0]),
        ("Not", &[&[1, 0, 0, 1]], [0.0, 1.0, 1.0, 0.0]),
        ("Abs", &[&[-1, 2, -3, 0]], [1.0, 2.0, 3.0, 0.0]),
        ("ReduceProd", &[&[2, 3, 4]], [24.0; 4]),
    ];
    for (operator, operands, expected) in cases {
        let (operators, values) = of_counting(|net, x| {
            let operands = Vec::from_iter(operands.iter().map(|it| net.ints(it)));
            let folded = net.apply(
                operator,
                &Vec::from_iter(operands.iter().map(String::as_str)),
            );
            let floats = net.node("Cast", &[&folded]).int("to", 1).output();
            net.apply("Add", &[x, &floats])
        });
        let added = Vec::from_iter(values.iter().zip(1..).map(|(sum, x)| sum - x as f32));
        assert_eq!(
            (&*operators, &*added),
            ("Linear", &expected[..]),
            "{operator}"
        );
    }
}

#[test]
fn nodes_may_come_in_any_order_and_dead_ones_may_be_anything() {
    let (operators, values) = of_counting(|net, x| {
        let last = net.apply("Neg", &["later"]);
        net.apply("LRN", &[x]);
        net.node("Add", &[x, x]).named("later").output();
        last
    });
    assert_eq!(
        (&*operators, &*values),
        ("Linear", &[-2.0, -4.0, -6.0, -8.0][..])
    );
}

#[test]
fn a_chain_of_a_hundred_thousand_nodes_imports() {
    let (_, values) = of_counting(|net, x| {
        (0..100_000).fold(x.to_owned(), |value, _| net.apply("Relu", &[&value]))
    });
    assert_eq!(values, [1.0, 2.0, 3.0, 4.0]);
}
