//! What import makes of a model: few nodes, and no copy that could be avoided.

use kiln_pim_model::builder::Builder;
use kiln_pim_model::graph::Graph;
use kiln_pim_model::{Limits, cases, evaluate};

fn case(name: &str) -> Graph {
    cases::named(name)
        .unwrap()
        .import(&Limits::default())
        .unwrap()
}

fn operators(graph: &Graph) -> String {
    Vec::from_iter(graph.nodes.iter().map(|node| node.op.name())).join(" ")
}

#[test]
fn scaling_folds_and_moves_cancel() {
    let expected = [
        ("batch_norm_into_conv", "conv"),
        ("batch_norm_into_gemm", "conv"),
        ("batch_norm_of_a_shared_conv", "conv linear linear"),
        ("batch_norm_after_relu", "conv clip linear"),
        ("normalise_then_conv", "linear conv"),
        ("mat_mul_with_low_rank_weights_and_bias", "conv"),
        ("mat_mul_with_weights_first", "conv"),
        ("gemm_of_flattened_map", "conv"),
        ("gemm_of_flattened_pixels", "conv conv"),
        ("view_with_computed_shape", "conv"),
        ("channels_last_ports", "conv"),
        ("pad_into_conv", "conv"),
        ("pad_into_average_pool", "sum-pool linear"),
        (
            "pad_before_max_pool",
            "linear linear concat linear linear concat max-pool",
        ),
        ("mean_with_channels_last", "sum-pool linear"),
        ("mean_of_channels", "sum linear"),
        ("concat_channels", "conv concat clip"),
        ("shuffle_unit", "conv concat copy conv"),
        ("dropout", "conv"),
        ("softmax", "conv"),
        ("silu", "function"),
        ("where_by_comparison_layer", "function"),
        ("stack_of_matrices_layer", "copy conv"),
    ];
    let found = expected.map(|(name, _)| (name, operators(&case(name))));
    assert_eq!(found, expected.map(|(name, it)| (name, it.to_owned())));
}

#[test]
fn ports_keep_their_onnx_shapes_with_a_batch_of_one() {
    let graph = case("conv_symbolic_batch");
    assert_eq!(
        (&*graph.inputs[0].dims, &*graph.outputs[0].dims),
        (&[1, 4, 7, 9][..], &[1, 3, 5, 7][..])
    );
    assert_eq!(case("mat_mul_by_vector").outputs[0].dims, [1, 6]);
    let softmax = &case("softmax_of_trailing_axes").host.interface.outputs[0].steps[0];
    assert_eq!((softmax.extent, softmax.stride), (4 * 7 * 9, 1));
}

#[test]
fn an_image_is_stored_with_its_channels_innermost() {
    for name in ["conv", "channels_last_ports"] {
        let graph = case(name);
        assert_eq!(graph.shape(graph.inputs[0].tensor), [1, 7, 9, 4], "{name}");
    }
}

#[test]
fn the_host_looks_up_tokens_and_does_mask_arithmetic_and_no_more() {
    let graph = case("tokens_and_their_mask");
    let mut prefix = graph.host.prefix_operators();
    prefix.sort_unstable();
    assert_eq!(prefix, ["Cast", "Gather", "Max", "Mul", "Sub", "Unsqueeze"]);
    assert_eq!(operators(&graph).matches("matmul").count(), 2);
}

/// The output of a model of a sequence 1, 2, 3, 4.
fn of_counting(body: impl FnOnce(&mut Builder, &str) -> String) -> (String, Vec<f32>) {
    let mut net = Builder::new("counting", 19);
    let input = net.input("x", &[1, 1, 4]);
    let output = body(&mut net, &input);
    net.output(&output);
    let graph = net.finish().import(&Limits::default()).unwrap();
    let tensors = evaluate(&graph, &[vec![1.0, 2.0, 3.0, 4.0]]);
    (operators(&graph), graph.results(&tensors).concat())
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
        ("linear max-pool", &[-1.0, -1.0, -2.0, -3.0, -4.0][..])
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
            ("linear", &expected[..]),
            "{operator}"
        );
    }
}

#[test]
fn nodes_may_come_in_any_order_and_dead_ones_may_be_anything() {
    let (operators, values) = of_counting(|net, x| {
        let last = net.apply("Neg", &["later"]);
        net.apply("Det", &[x]);
        net.node("Add", &[x, x]).named("later").output();
        last
    });
    assert_eq!(
        (&*operators, &*values),
        ("linear", &[-2.0, -4.0, -6.0, -8.0][..])
    );
}

#[test]
fn a_chain_of_a_hundred_thousand_nodes_imports() {
    let (_, values) = of_counting(|net, x| {
        (0..100_000).fold(x.to_owned(), |value, _| net.apply("Relu", &[&value]))
    });
    assert_eq!(values, [1.0, 2.0, 3.0, 4.0]);
}
