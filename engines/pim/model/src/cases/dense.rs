//! Gemm, MatMul, Softmax, and models with several ports.

use super::{Cases, IMAGE, conv, linear, mix, reshape, transpose};

pub(crate) fn add(cases: &mut Cases) {
    products(cases);
    ports(cases);
}

fn products(cases: &mut Cases) {
    cases.add("gemm", 13, &[1, 20], |net, x| linear(net, x, [7, 20]));
    cases.add("gemm_tall_and_wide", 13, &[1, 300], |net, x| {
        linear(net, x, [200, 300])
    });
    cases.add("gemm_scaled", 9, &[1, 20], |net, x| {
        let (weights, bias) = (
            net.random(&[20, 7], 0.0, 0.3),
            net.random(&[1, 7], 0.0, 1.0),
        );
        net.node("Gemm", &[x, &weights, &bias])
            .float("alpha", 0.5)
            .float("beta", -2.0)
            .output()
    });
    cases.add("gemm_transposed_input", 13, &[6, 3], |net, x| {
        let weights = net.random(&[6, 5], 0.0, 0.4);
        net.node("Gemm", &[x, &weights]).int("transA", 1).output()
    });
    cases.add("gemm_of_flattened_map", 13, IMAGE, |net, x| {
        let flat = net.apply("Flatten", &[x]);
        linear(net, &flat, [10, 252])
    });
    cases.add("gemm_of_flattened_pixels", 13, IMAGE, |net, x| {
        let mixed = mix(net, x);
        let pixels = transpose(net, &mixed, &[0, 2, 3, 1]);
        let flat = reshape(net, &pixels, &[1, -1]);
        linear(net, &flat, [10, 252])
    });
    let shapes: [(_, &[usize], &[usize]); 5] = [
        ("mat_mul", &[1, 12], &[12, 5]),
        ("mat_mul_of_sequence", &[1, 6, 12], &[12, 5]),
        ("mat_mul_of_vector", &[12], &[12, 5]),
        ("mat_mul_by_vector", &[1, 6, 12], &[12]),
        ("mat_mul_of_image_rows", IMAGE, &[1, 9, 5]),
    ];
    for (name, dims, weights) in shapes {
        cases.add(name, 13, dims, |net, x| {
            let weights = net.random(weights, 0.0, 0.3);
            net.apply("MatMul", &[x, &weights])
        });
    }
    cases.add("mat_mul_with_weights_first", 13, &[1, 6, 12], |net, x| {
        let weights = net.weights(&[5, 6]);
        net.apply("MatMul", &[&weights, x])
    });
    cases.add(
        "mat_mul_with_low_rank_weights_and_bias",
        13,
        &[1, 6, 12],
        |net, x| {
            let (down, up) = (net.weights(&[12, 2]), net.weights(&[2, 12]));
            let weights = net.apply("MatMul", &[&down, &up]);
            let (product, bias) = (
                net.apply("MatMul", &[x, &weights]),
                net.random(&[12], 0.0, 1.0),
            );
            net.apply("Add", &[&bias, &product])
        },
    );
    cases.add("mixer_of_tokens_then_channels", 13, IMAGE, |net, x| {
        let patches = conv(net, x, &[6, 4, 3, 3])
            .ints("strides", &[3, 3])
            .output();
        let mut value = reshape(net, &patches, &[1, 6, 6]);
        for _ in 0..2 {
            let weights = net.weights(&[6, 6]);
            let product = net.apply("MatMul", &[&value, &weights]);
            value = transpose(net, &product, &[0, 2, 1]);
        }
        value
    });
}

fn ports(cases: &mut Cases) {
    cases.add("softmax", 13, &[1, 20], |net, x| {
        let logits = linear(net, x, [7, 20]);
        net.apply("Softmax", &[&logits])
    });
    for (name, opset) in [
        ("softmax_of_channels", 13),
        ("softmax_of_trailing_axes", 11),
    ] {
        cases.add(name, opset, IMAGE, |net, x| {
            let logits = mix(net, x);
            net.node("Softmax", &[&logits]).int("axis", 1).output()
        });
    }
    cases.add("softmax_then_reshape", 13, &[1, 20], |net, x| {
        let logits = linear(net, x, [6, 20]);
        let shares = net.apply("Softmax", &[&logits]);
        reshape(net, &shares, &[1, 2, 3, 1])
    });
    cases.add("logits_and_their_softmax", 13, &[1, 20], |net, x| {
        let logits = linear(net, x, [7, 20]);
        net.output(&logits);
        net.apply("Softmax", &[&logits])
    });
    cases.add("two_inputs_two_outputs", 13, IMAGE, |net, x| {
        let style = net.input("style", &[1, 5]);
        let shift = linear(net, &style, [4, 5]);
        let shift = reshape(net, &shift, &[1, 4, 1, 1]);
        let shifted = net.apply("Add", &[x, &shift]);
        net.output(&shifted);
        conv(net, &shifted, &[2, 4, 3, 3]).output()
    });
    cases.add("unused_input", 13, IMAGE, |net, x| {
        net.input("mask", &[1, 7]);
        mix(net, x)
    });
    cases.single("output_is_the_input", 13, IMAGE, "Identity", |it| it);
    cases.add("channels_last_ports", 13, &[1, 7, 9, 4], |net, x| {
        let planes = transpose(net, x, &[0, 3, 1, 2]);
        let result = conv(net, &planes, &[5, 4, 3, 3]).output();
        transpose(net, &result, &[0, 2, 3, 1])
    });
}
