//! A model that cannot be imported gets one message, with the node, the cause and the fix.

use kiln_pim_model::builder::Builder;
use kiln_pim_model::{ErrorKind, ImportError, Limits, zoo};

type Body = fn(&mut Builder, &str) -> String;

fn refusal(opset: i64, dims: &[usize], body: Body) -> ImportError {
    let mut net = Builder::new("net.onnx", opset);
    let input = net.input("x", dims);
    let output = body(&mut net, &input);
    net.output(&output);
    net.finish().import(&Limits::default()).unwrap_err()
}

#[track_caller]
fn expect(kind: ErrorKind, words: &str, body: Body) {
    let error = refusal(13, &[1, 2, 4, 4], body);
    assert!(
        error.kind == kind && error.to_string().contains(words),
        "{error:?}"
    );
}

fn conv(net: &mut Builder, input: &str, dims: &[usize]) -> String {
    let weights = net.weights(dims);
    net.apply("Conv", &[input, &weights])
}

#[test]
fn an_unsupported_operator_is_named_with_its_node_and_the_others() {
    let error = refusal(13, &[1, 2, 4, 4], |net, x| {
        let first = net.node("LRN", &[x]).named("norm1").output();
        ["Erf", "LRN", "LSTM"]
            .iter()
            .fold(first, |value, it| net.apply(it, &[&value]))
    });
    assert_eq!(
        error.to_string(),
        "net.onnx: node `norm1` (LRN): the chip cannot run this operator (nor, elsewhere in the \
         model, Erf, LSTM); replace it, or cut the model before it with onnx.utils.extract_model"
    );
}

#[test]
fn unsupported_uses_of_supported_operators_are_explained() {
    let expect = |words, body| expect(ErrorKind::Unsupported, words, body);
    expect("give the float model", |net, x| {
        net.apply("QuantizeLinear", &[x])
    });
    expect(
        "`matmul_0` (MatMul): neither operand is a constant",
        |net, x| net.apply("MatMul", &[x, x]),
    );
    expect("input `x` depends on the model's input", |net, x| {
        net.apply("Div", &[x, x])
    });
    expect(
        "(Sqrt): this operator is supported only on constants",
        |net, x| net.apply("Sqrt", &[x]),
    );
    expect(
        "`softmax_0` (Softmax): the host applies Softmax",
        |net, x| {
            let shares = net.apply("Softmax", &[x]);
            net.apply("Relu", &[&shares])
        },
    );
    expect("only `nearest`", |net, x| {
        net.node("Resize", &[x]).text("mode", "linear").output()
    });
    expect("a cast to int64", |net, x| {
        net.node("Cast", &[x]).int("to", 7).output()
    });
    expect("extra output `dropout_0_1`", |net, x| {
        let [_, mask] = net.node("Dropout", &[x]).outputs();
        mask
    });
    expect("covers only padding", |net, x| {
        net.node("MaxPool", &[x])
            .ints("kernel_shape", &[1, 1])
            .ints("pads", &[1; 4])
            .output()
    });
    expect("does not depend on the model's input", |net, x| {
        net.apply("Shape", &[x])
    });
}

#[test]
fn unsupported_inputs_and_opsets_are_explained() {
    for (opset, dims, words) in [
        (
            8,
            &[1, 2, 4, 4][..],
            "opset 8; export it with opset 9 or later",
        ),
        (
            13,
            &[0, 2, 0, 4],
            "axis 2 of input `x` has the open size `N`",
        ),
        (13, &[8, 2, 4, 4], "a batch of 8"),
        (13, &[1, 2, 4, 4, 4], "only 1-D and 2-D"),
    ] {
        let error = refusal(opset, dims, |net, x| conv(net, x, &[2, 2, 1, 1]));
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_graph_that_breaks_onnx_rules_is_explained() {
    let expect = |words, body| expect(ErrorKind::Invalid, words, body);
    expect("do not fit an input of 2 channels", |net, x| {
        conv(net, x, &[2, 3, 1, 1])
    });
    expect("a window of 5 does not fit an axis of 4", |net, x| {
        conv(net, x, &[2, 2, 5, 5])
    });
    expect("provides `ghost`", |net, x| net.apply("Add", &[x, "ghost"]));
    expect("cycle", |net, x| net.apply("Add", &[x, "add_0"]));
    expect("two values are called `x`", |net, x| {
        net.node("Relu", &[x]).named("x").output()
    });
    expect("do not broadcast", |net, x| {
        let three = net.weights(&[3]);
        net.apply("Add", &[x, &three])
    });
    expect("cannot be reshaped to [5, -1]", |net, x| {
        let shape = net.ints(&[5, -1]);
        net.apply("Reshape", &[x, &shape])
    });
    expect(
        "holds 1 elements, but its shape [4] calls for 4",
        |net, x| {
            let short = net.floats(&[4], &[1.0]);
            net.apply("Add", &[x, &short])
        },
    );
    expect("node `div_0` has NaN or infinity", |net, x| {
        let zero = net.scalar(0.0);
        net.apply("Div", &[x, &zero])
    });
}

#[test]
fn a_small_file_cannot_expand_without_bound() {
    expect(ErrorKind::Limit, "raise `tensor_elements`", |net, x| {
        let shape = net.ints(&[1 << 40, 1 << 40]);
        let huge = net.apply("ConstantOfShape", &[&shape]);
        net.apply("Add", &[x, &huge])
    });
}

#[test]
fn each_limit_is_a_setting() {
    let tiny = zoo::model("tiny").unwrap();
    let usual = Limits::default();
    for (limits, name) in [
        (
            Limits {
                model_bytes: 1000,
                ..usual
            },
            "`model_bytes`",
        ),
        (Limits { nodes: 10, ..usual }, "`nodes`"),
        (
            Limits {
                tensor_elements: 2047,
                ..usual
            },
            "`tensor_elements`",
        ),
        (
            Limits {
                expanded_bytes: 20_000,
                ..usual
            },
            "`expanded_bytes`",
        ),
    ] {
        let error = tiny.import(&limits).unwrap_err();
        assert!(
            error.kind == ErrorKind::Limit && error.message.contains(name),
            "{error}"
        );
    }
    assert!(
        tiny.import(&Limits {
            tensor_elements: 2048,
            ..usual
        })
        .is_ok()
    );
}
