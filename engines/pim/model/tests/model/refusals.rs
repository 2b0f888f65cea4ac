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
fn every_obstacle_is_listed_at_once() {
    let error = refusal(13, &[1, 2, 0, 4], |net, x| {
        let first = net.node("Det", &[x]).named("det1").output();
        let unsupported = ["NonZero", "Det"]
            .iter()
            .fold(first, |value, it| net.apply(it, &[&value]));
        let rounded = net.node("Floor", &[x]).named("floor1").output();
        net.apply("Add", &[&unsupported, &rounded])
    });
    let message = error.to_string();
    let lines = Vec::from_iter(message.lines());
    assert_eq!(lines[0], "net.onnx: 4 things are in the way:");
    for (line, words) in
        lines[1..]
            .iter()
            .zip(["--dim N=N", "`det1` (Det)", "(NonZero)", "`floor1` (Floor)"])
    {
        assert!(line.contains(words), "{message}");
    }
}

#[test]
fn unsupported_uses_of_supported_operators_are_explained() {
    let expect = |words, body| expect(ErrorKind::Unsupported, words, body);
    expect("`argmax_0` (ArgMax)", |net, x| {
        let class = net.apply("ArgMax", &[x]);
        net.apply("Relu", &[&class])
    });
    expect("give `sizes` instead", |net, x| {
        let scales = net.floats(&[4], &[1.0, 1.0, 0.6, 0.6]);
        net.node("Resize", &[x, "", &scales])
            .text("coordinate_transformation_mode", "align_corners")
            .output()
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
    expect("no output depends on the model's inputs", |net, x| {
        net.apply("Shape", &[x])
    });
}

#[test]
fn unsupported_inputs_and_opsets_are_explained() {
    for (opset, dims, words) in [
        (6, &[1, 2, 4, 4][..], "opset 6, and Kiln knows opsets 7 to"),
        (99, &[1, 2, 4, 4], "opset 99, and Kiln knows opsets 7 to"),
        (13, &[1, 2, 0, 4], "the dimension `N` of the inputs is open"),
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
