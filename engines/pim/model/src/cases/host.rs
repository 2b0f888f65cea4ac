//! Models of which the host runs a part: tokens and masks before the chip, and rankings after it.

use super::{Cases, IMAGE, conv, linear, transpose, with_lists};
use crate::onnx::element::{BOOL, FLOAT, INT64, UINT8};

pub(crate) fn add(cases: &mut Cases) {
    cases.add("tokens_and_their_mask", 17, &[1, 6, 8], |net, x| {
        let [tokens, mask] = ["tokens", "mask"].map(|name| net.typed_input(name, &[1, 6], INT64));
        let (table, [one, lowest]) = (
            net.random(&[30, 8], 0.0, 1.0),
            [1.0, f32::MIN].map(|it| net.scalar(it)),
        );
        let embedded = net.apply("Gather", &[&table, &tokens]);
        let states = net.apply("Add", &[x, &embedded]);
        // The first token is never masked.
        let first = net.ints(&[1, 0, 0, 0, 0, 0]);
        let mask = net.apply("Max", &[&mask, &first]);
        let visible = net.node("Cast", &[&mask]).int("to", FLOAT.into()).output();
        let hidden = net.apply("Sub", &[&one, &visible]);
        let added = net.apply("Mul", &[&hidden, &lowest]);
        let added = with_lists(net, "Unsqueeze", &added, &[&[1]]).output();
        let keys = transpose(net, x, &[0, 2, 1]);
        let scores = net.apply("MatMul", &[&states, &keys]);
        let logits = net.apply("Add", &[&scores, &added]);
        let shares = net.apply("Softmax", &[&logits]);
        net.apply("MatMul", &[&shares, &states])
    });
    cases.add("boolean_input", 17, &[1, 12], |net, x| {
        let (chosen, other) = (
            net.typed_input("chosen", &[1, 12], BOOL),
            linear(net, x, [12, 12]),
        );
        net.apply("Where", &[&chosen, x, &other])
    });
    cases.add("byte_input", 17, IMAGE, |net, x| {
        let (pixels, scale) = (net.typed_input("pixels", IMAGE, UINT8), net.scalar(64.0));
        let floats = net
            .node("Cast", &[&pixels])
            .int("to", FLOAT.into())
            .output();
        let scaled = net.apply("Div", &[&floats, &scale]);
        let sum = net.apply("Add", &[x, &scaled]);
        conv(net, &sum, &[3, 4, 3, 3]).output()
    });
    cases.add("fixed_batch", 8, &[3, 4, 7, 9], |net, x| {
        conv(net, x, &[3, 4, 3, 3]).output()
    });
    cases.add("constant_output", 17, &[1, 12], |net, x| {
        let constant = net.floats(&[2], &[0.1, -0.1]);
        net.output(&constant);
        linear(net, x, [7, 12])
    });
    for operator in ["ArgMax", "ArgMin"] {
        cases.add(&operator.to_lowercase(), 17, &[4, 12], |net, x| {
            let scores = linear(net, x, [7, 12]);
            net.output(&scores);
            net.node(operator, &[&scores]).int("axis", 1).output()
        });
    }
    cases.add("top_k", 17, &[2, 12], |net, x| {
        let scores = linear(net, x, [9, 12]);
        let [values, indices] = with_lists(net, "TopK", &scores, &[&[3]]).outputs();
        net.output(&values);
        indices
    });
}
