//! Activations, elementwise arithmetic and batch normalisation.

use super::{Cases, IMAGE, conv, linear, mix};
use crate::builder::Builder;

pub(crate) fn add(cases: &mut Cases) {
    activations(cases);
    elementwise(cases);
    batch_norms(cases);
}

fn activations(cases: &mut Cases) {
    for (name, operator) in [
        ("relu", "Relu"),
        ("leaky_relu_default", "LeakyRelu"),
        ("sigmoid", "Sigmoid"),
        ("tanh", "Tanh"),
        ("hard_sigmoid", "HardSigmoid"),
        ("hard_swish", "HardSwish"),
        ("neg", "Neg"),
        ("dropout", "Dropout"),
    ] {
        cases.add(name, 14, IMAGE, |net, x| {
            let mixed = mix(net, x);
            net.apply(operator, &[&mixed])
        });
    }
    cases.single("relu_of_the_input", 13, IMAGE, "Relu", |it| it);
    cases.single("leaky_relu", 13, IMAGE, "LeakyRelu", |it| {
        it.float("alpha", 0.3)
    });
    cases.single("clip_by_attributes", 9, IMAGE, "Clip", |it| {
        it.float("min", -0.5).float("max", 1.0)
    });
    cases.add("clip_to_positive_range", 13, IMAGE, |net, x| {
        let (min, max) = (net.scalar(0.25), net.scalar(1.5));
        net.apply("Clip", &[x, &min, &max])
    });
    cases.add("clip_above_only", 13, IMAGE, |net, x| {
        let max = net.scalar(0.5);
        net.apply("Clip", &[x, "", &max])
    });
    cases.add("prelu", 13, IMAGE, |net, x| {
        let slopes = net.random(&[4, 1, 1], 0.25, 0.1);
        net.apply("PRelu", &[x, &slopes])
    });
    cases.add("silu", 13, IMAGE, |net, x| {
        let gate = net.apply("Sigmoid", &[x]);
        net.apply("Mul", &[x, &gate])
    });
    cases.add("casts_between_floats", 15, IMAGE, |net, x| {
        let cast = net.node("Cast", &[x]).int("to", 1).output();
        let three = net.int_array(&[], &[3]);
        let three = net.apply("CastLike", &[&three, &cast]);
        net.apply("Mul", &[&cast, &three])
    });
}

fn elementwise(cases: &mut Cases) {
    for operator in ["Add", "Sub", "Mul"] {
        let name = |variant| format!("{}_{variant}", operator.to_lowercase());
        cases.add(&name("residual"), 13, IMAGE, |net, x| {
            let branch = conv(net, x, &[4, 4, 3, 3]).ints("pads", &[1; 4]).output();
            net.apply(operator, &[&branch, x])
        });
        let constants: [(_, &[usize]); 5] = [
            ("scalar", &[]),
            ("per_channel", &[4, 1, 1]),
            ("per_column", &[9]),
            ("per_element", IMAGE),
            ("constant_with_more_axes", &[2, 1, 1, 1, 1]),
        ];
        for (variant, dims) in constants {
            cases.add(&name(variant), 13, IMAGE, |net, x| {
                let constant = net.random(dims, 0.8, 0.4);
                net.apply(operator, &[&constant, x])
            });
        }
    }
    cases.add("square_and_double", 13, IMAGE, |net, x| {
        let square = net.apply("Mul", &[x, x]);
        net.apply("Add", &[&square, &square])
    });
    cases.add("normalise_then_conv", 13, IMAGE, |net, x| {
        let (mean, deviation) = (
            net.random(&[4, 1, 1], 0.5, 0.2),
            net.random(&[4, 1, 1], 2.0, 0.5),
        );
        let centred = net.apply("Sub", &[x, &mean]);
        let scaled = net.apply("Div", &[&centred, &deviation]);
        conv(net, &scaled, &[3, 4, 3, 3])
            .ints("pads", &[1; 4])
            .output()
    });
    cases.add("sum_of_three_and_a_constant", 13, IMAGE, |net, x| {
        let (a, b, constant) = (mix(net, x), mix(net, x), net.random(&[7, 1], 0.0, 1.0));
        net.apply("Sum", &[&a, x, &constant, &b])
    });
    cases.add("squeeze_and_excite", 13, IMAGE, |net, x| {
        let pooled = net.apply("GlobalAveragePool", &[x]);
        let scores = mix(net, &pooled);
        let gate = net.apply("Sigmoid", &[&scores]);
        net.apply("Mul", &[x, &gate])
    });
    cases.add("spatial_gate", 13, IMAGE, |net, x| {
        let gate = conv(net, x, &[1, 4, 1, 1]).output();
        net.apply("Mul", &[&gate, x])
    });
    cases.add("add_rows_to_columns", 13, &[1, 3, 5, 1], |net, rows| {
        let columns = net.input("columns", &[1, 3, 1, 6]);
        net.apply("Add", &[rows, &columns])
    });
}

fn batch_norm(net: &mut Builder, input: &str) -> String {
    let [gain, bias, mean, variance] = [(1.0, 0.3), (0.0, 0.5), (0.0, 0.5), (1.0, 0.4)]
        .map(|(mean, deviation)| net.random(&[4], mean, deviation));
    let node = net.node(
        "BatchNormalization",
        &[input, &gain, &bias, &mean, &variance],
    );
    node.float("epsilon", 0.1).output()
}

fn batch_norms(cases: &mut Cases) {
    cases.add("batch_norm_of_the_input", 9, IMAGE, batch_norm);
    cases.add("batch_norm_into_conv", 15, IMAGE, |net, x| {
        let mixed = mix(net, x);
        batch_norm(net, &mixed)
    });
    cases.add("batch_norm_into_gemm", 13, &[1, 9], |net, x| {
        let features = linear(net, x, [4, 9]);
        batch_norm(net, &features)
    });
    cases.add("batch_norm_of_a_shared_conv", 13, IMAGE, |net, x| {
        let mixed = mix(net, x);
        let normal = batch_norm(net, &mixed);
        net.apply("Add", &[&normal, &mixed])
    });
    cases.add("batch_norm_after_relu", 13, IMAGE, |net, x| {
        let mixed = mix(net, x);
        let rectified = net.apply("Relu", &[&mixed]);
        batch_norm(net, &rectified)
    });
}
