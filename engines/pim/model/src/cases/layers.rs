//! Layers that keep the shape of an image of any size, so that tests can chain them at random.
//! Between them they use every supported operator.

use super::{conv, reshape, transpose, with_lists};
use crate::builder::Builder;
use crate::onnx::element::{FLOAT, INT8, UINT8};

/// The opset that they are written for.
pub const OPSET: i64 = 24;

/// Adds nodes that read an image with these channels, height and width, and returns their result.
pub type Layer = fn(&mut Builder, &str, [usize; 3]) -> String;

/// Operators that are layers by themselves.
pub const UNARY: &[&str] = &[
    "Abs",
    "Celu",
    "Cos",
    "Dropout",
    "Elu",
    "Erf",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "Identity",
    "LeakyRelu",
    "Mish",
    "Neg",
    "Relu",
    "Selu",
    "Sigmoid",
    "Sin",
    "Softplus",
    "Softsign",
    "Swish",
    "Tanh",
];

pub const LAYERS: &[(&str, Layer)] = &[
    ("exp", |net, x, _| chain(net, x, &["Tanh", "Exp"])),
    ("log", |net, x, _| of_positive(net, x, "Log")),
    ("sqrt", |net, x, _| of_positive(net, x, "Sqrt")),
    ("reciprocal", |net, x, _| of_positive(net, x, "Reciprocal")),
    ("pow", |net, x, _| {
        let (base, exponent) = (positive(net, x), net.scalar(1.5));
        net.apply("Pow", &[&base, &exponent])
    }),
    ("clip_and_prelu", |net, x, [channels, ..]| {
        let ([min, max], slopes) = (
            [-1.5, 2.0].map(|it| net.scalar(it)),
            net.random(&[channels, 1, 1], 0.25, 0.1),
        );
        let clipped = net.apply("Clip", &[x, &min, &max]);
        net.apply("PRelu", &[&clipped, &slopes])
    }),
    ("div_by_a_computed_value", |net, x, shape| {
        let other = mixed(net, x, shape);
        let divisor = positive(net, &other);
        net.apply("Div", &[x, &divisor])
    }),
    ("max", |net, x, shape| with_other(net, x, shape, "Max")),
    ("min", |net, x, shape| with_other(net, x, shape, "Min")),
    ("mean", |net, x, shape| with_other(net, x, shape, "Mean")),
    ("sum", |net, x, shape| with_other(net, x, shape, "Sum")),
    ("where_by_comparison", |net, x, _| {
        let (zero, curved) = (net.scalar(0.0), net.apply("Tanh", &[x]));
        let [above, from, below, up_to] = ["Greater", "GreaterOrEqual", "Less", "LessOrEqual"]
            .map(|it| net.apply(it, &[x, &zero]));
        let (positive, negative) = (
            net.apply("And", &[&above, &from]),
            net.apply("And", &[&below, &up_to]),
        );
        let (not_negative, undefined) = (net.apply("Not", &[&negative]), net.apply("IsNaN", &[x]));
        let either = net.apply("Or", &[&positive, &not_negative]);
        let condition = net.apply("Or", &[&either, &undefined]);
        net.apply("Where", &[&condition, x, &curved])
    }),
    ("triangle", |net, x, shape| {
        let (half, other) = (net.apply("Trilu", &[x]), mixed(net, x, shape));
        net.apply("Sub", &[&half, &other])
    }),
    ("softmax_inside", |net, x, _| {
        let shares = net.node("Softmax", &[x]).int("axis", 1).output();
        net.apply("Add", &[x, &shares])
    }),
    ("log_softmax", |net, x, _| net.apply("LogSoftmax", &[x])),
    ("masked_attention", masked_attention),
    ("attention", |net, x, shape| {
        let (keys, values) = (mixed(net, x, shape), mixed(net, x, shape));
        net.node("Attention", &[x, &keys, &values])
            .int("is_causal", 1)
            .output()
    }),
    ("einsum", |net, x, [_, height, _]| {
        let (left, mixer) = (net.apply("Tanh", &[x]), net.weights(&[height, height]));
        let scores = net
            .node("Einsum", &[&left, x])
            .text("equation", "bchw,bcgw->bchg")
            .output();
        let scores = net.apply("Tanh", &[&scores]);
        let scores = net.apply("MatMul", &[&scores, &mixer]);
        net.node("Einsum", &[&scores, &left])
            .text("equation", "bchg,bcgw->bchw")
            .output()
    }),
    ("stack_of_matrices", |net, x, [channels, _, width]| {
        let weights = net.random(
            &[channels, width, width],
            0.0,
            (width as f32).sqrt().recip(),
        );
        net.apply("MatMul", &[x, &weights])
    }),
    ("gemm_of_rows", |net, x, shape @ [.., width]| {
        let (rows, weights) = (
            net.node("Flatten", &[x]).int("axis", 3).output(),
            net.weights(&[width, width]),
        );
        let product = net.apply("Gemm", &[&rows, &weights]);
        restored(net, &product, shape)
    }),
    ("layer_norm", |net, x, [.., width]| {
        let [gain, bias] = gain_and_bias(net, width);
        net.node("LayerNormalization", &[x, &gain, &bias])
            .float("epsilon", 0.1)
            .output()
    }),
    ("spelt_out_layer_norm", |net, x, _| {
        let mean = with_lists(net, "ReduceMean", x, &[&[1]]).output();
        let ([two, epsilon], centred) = (
            [2.0, 0.1].map(|it| net.scalar(it)),
            net.apply("Sub", &[x, &mean]),
        );
        let squares = net.apply("Pow", &[&centred, &two]);
        let variance = with_lists(net, "ReduceMean", &squares, &[&[1]]).output();
        let guarded = net.apply("Add", &[&variance, &epsilon]);
        let deviation = net.apply("Sqrt", &[&guarded]);
        net.apply("Div", &[&centred, &deviation])
    }),
    ("rms_norm", |net, x, [.., width]| {
        let [gain, _] = gain_and_bias(net, width);
        net.node("RMSNormalization", &[x, &gain])
            .float("epsilon", 0.1)
            .output()
    }),
    ("instance_norm", |net, x, [channels, ..]| {
        let [gain, bias] = gain_and_bias(net, channels);
        net.node("InstanceNormalization", &[x, &gain, &bias])
            .float("epsilon", 0.1)
            .output()
    }),
    ("group_norm", |net, x, [channels, ..]| {
        let ([gain, bias], groups) = (gain_and_bias(net, channels), 2 - channels as i64 % 2);
        let node = net.node("GroupNormalization", &[x, &gain, &bias]);
        node.int("num_groups", groups)
            .float("epsilon", 0.1)
            .output()
    }),
    ("batch_norm", |net, x, [channels, ..]| {
        let ([gain, bias], [variance, mean]) =
            (gain_and_bias(net, channels), gain_and_bias(net, channels));
        net.apply("BatchNormalization", &[x, &gain, &bias, &mean, &variance])
    }),
    ("lp_norm", |net, x, _| {
        let away_from_zero = positive(net, x);
        net.node("LpNormalization", &[&away_from_zero])
            .int("axis", 1)
            .output()
    }),
    ("lrn", |net, x, _| {
        net.node("LRN", &[x])
            .int("size", 3)
            .float("alpha", 0.5)
            .output()
    }),
    ("reduce_sum", |net, x, _| {
        less_reduced(net, x, "ReduceSum", &[2])
    }),
    ("reduce_l1", |net, x, _| {
        less_reduced(net, x, "ReduceL1", &[3])
    }),
    ("reduce_l2", |net, x, _| {
        less_reduced(net, x, "ReduceL2", &[1, 3])
    }),
    ("reduce_max", |net, x, _| {
        less_reduced(net, x, "ReduceMax", &[1])
    }),
    ("reduce_min", |net, x, _| {
        less_reduced(net, x, "ReduceMin", &[1, 2, 3])
    }),
    ("reduce_sum_square", |net, x, _| {
        let bounded = net.apply("Tanh", &[x]);
        less_reduced(net, &bounded, "ReduceSumSquare", &[2])
    }),
    ("global_pools", |net, x, _| {
        let [mean, most] = ["GlobalAveragePool", "GlobalMaxPool"].map(|it| net.apply(it, &[x]));
        let gate = net.apply("Sigmoid", &[&mean]);
        let gated = net.apply("Mul", &[x, &gate]);
        net.apply("Add", &[&gated, &most])
    }),
    ("conv_transpose", |net, x, [channels, ..]| {
        let weights = net.weights(&[channels, channels, 3, 3]);
        let node = net
            .node("ConvTranspose", &[x, &weights])
            .ints("strides", &[2, 2]);
        let larger = node
            .ints("pads", &[1; 4])
            .ints("output_padding", &[1, 1])
            .output();
        halved(net, &larger, "MaxPool")
    }),
    ("linear_resize", |net, x, _| resized(net, x, "linear")),
    ("cubic_resize", |net, x, _| resized(net, x, "cubic")),
    ("depth_to_space", |net, x, [channels, ..]| {
        let deep = conv(net, x, &[4 * channels, channels, 1, 1]).output();
        let larger = net
            .node("DepthToSpace", &[&deep])
            .int("blocksize", 2)
            .text("mode", "CRD")
            .output();
        let deep = net
            .node("SpaceToDepth", &[&larger])
            .int("blocksize", 2)
            .output();
        conv(net, &deep, &[channels, 4 * channels, 1, 1]).output()
    }),
    ("moves", moves),
    ("casts_and_shapes", |net, x, _| {
        let (shape, size) = (net.apply("Shape", &[x]), net.apply("Size", &[x]));
        let (size, floats) = (
            net.apply("CastLike", &[&size, x]),
            net.node("Cast", &[x]).int("to", FLOAT.into()).output(),
        );
        let (flat, share) = (reshape(net, &floats, &[-1]), net.apply("Tanh", &[&size]));
        let scaled = net.apply("Mul", &[&flat, &share]);
        net.apply("Reshape", &[&scaled, &shape])
    }),
    ("rnn", |net, x, shape| recurrent(net, x, shape, "RNN", 1)),
    ("gru", |net, x, shape| recurrent(net, x, shape, "GRU", 3)),
    ("lstm", |net, x, shape| recurrent(net, x, shape, "LSTM", 4)),
    ("q_linear_conv", |net, x, [channels, ..]| {
        q_linear(net, x, "QLinearConv", &[channels, channels, 1, 1])
    }),
    ("q_linear_mat_mul", |net, x, [.., width]| {
        q_linear(net, x, "QLinearMatMul", &[width, width])
    }),
    ("conv_integer", |net, x, [channels, ..]| {
        dynamic(net, x, "ConvInteger", &[channels, channels, 1, 1])
    }),
    ("mat_mul_integer", |net, x, [.., width]| {
        dynamic(net, x, "MatMulInteger", &[width, width])
    }),
];

fn chain(net: &mut Builder, input: &str, operators: &[&str]) -> String {
    operators.iter().fold(input.to_owned(), |value, operator| {
        net.apply(operator, &[&value])
    })
}

/// From 0.5 to 1.5.
fn positive(net: &mut Builder, input: &str) -> String {
    let (share, half) = (net.apply("Sigmoid", &[input]), net.scalar(0.5));
    net.apply("Add", &[&share, &half])
}

fn of_positive(net: &mut Builder, input: &str, operator: &str) -> String {
    let value = positive(net, input);
    net.apply(operator, &[&value])
}

fn mixed(net: &mut Builder, input: &str, [channels, ..]: [usize; 3]) -> String {
    conv(net, input, &[channels, channels, 1, 1]).output()
}

fn with_other(net: &mut Builder, input: &str, shape: [usize; 3], operator: &str) -> String {
    let other = mixed(net, input, shape);
    net.apply(operator, &[input, &other])
}

fn restored(net: &mut Builder, input: &str, shape: [usize; 3]) -> String {
    let [channels, height, width] = shape.map(|size| size as i64);
    reshape(net, input, &[1, channels, height, width])
}

fn gain_and_bias(net: &mut Builder, len: usize) -> [String; 2] {
    [net.random(&[len], 1.0, 0.2), net.random(&[len], 0.0, 0.3)]
}

fn less_reduced(net: &mut Builder, input: &str, operator: &str, axes: &[i64]) -> String {
    let (reduced, share) = (
        with_lists(net, operator, input, &[axes]).output(),
        net.scalar(0.2),
    );
    let part = net.apply("Mul", &[&reduced, &share]);
    net.apply("Sub", &[input, &part])
}

fn halved(net: &mut Builder, input: &str, pool: &str) -> String {
    net.node(pool, &[input])
        .ints("kernel_shape", &[2, 2])
        .ints("strides", &[2, 2])
        .output()
}

fn resized(net: &mut Builder, input: &str, mode: &str) -> String {
    let scales = net.floats(&[4], &[1.0, 1.0, 2.0, 2.0]);
    let larger = net
        .node("Resize", &[input, "", &scales])
        .text("mode", mode)
        .output();
    halved(net, &larger, "AveragePool")
}

/// As exporters spell it out, with the lowest float as the mask of later rows.
fn masked_attention(
    net: &mut Builder,
    input: &str,
    shape @ [_, rows, depth]: [usize; 3],
) -> String {
    let (keys, values) = (mixed(net, input, shape), mixed(net, input, shape));
    let keys = transpose(net, &keys, &[0, 1, 3, 2]);
    let mask = Vec::from_iter(
        (0..rows * rows).map(|at| if at % rows > at / rows { f32::MIN } else { 0.0 }),
    );
    let (mask, size) = (
        net.floats(&[rows, rows], &mask),
        net.scalar((depth as f32).sqrt()),
    );
    let mut value = input.to_owned();
    for (operator, operand) in [("MatMul", keys), ("Div", size), ("Add", mask)] {
        value = net.apply(operator, &[&value, &operand]);
    }
    let shares = net.apply("Softmax", &[&value]);
    net.apply("MatMul", &[&shares, &values])
}

fn moves(net: &mut Builder, input: &str, [channels, height, width]: [usize; 3]) -> String {
    let tiled = with_lists(net, "Tile", input, &[&[1, 1, 2, 1]]).output();
    let [upper, lower] = net
        .node("Split", &[&tiled])
        .int("axis", 2)
        .int("num_outputs", 2)
        .outputs();
    let padded = with_lists(net, "Pad", &upper, &[&[0, 0, 0, 1, 0, 0, 0, 0]]).output();
    let joined = net
        .node("Concat", &[&lower, &padded])
        .int("axis", 3)
        .output();
    let middle = with_lists(
        net,
        "Slice",
        &joined,
        &[&[width as i64 / 2], &[(width / 2 + width) as i64], &[3]],
    )
    .output();
    let reversed = Vec::from_iter((0..channels as i64).rev());
    let gathered = with_lists(net, "Gather", &middle, &[&reversed])
        .int("axis", 1)
        .output();
    let squeezed = with_lists(net, "Squeeze", &gathered, &[&[0]]).output();
    let whole = with_lists(net, "Unsqueeze", &squeezed, &[&[0]]).output();
    with_lists(net, "Expand", &whole, &[&[1, 1, height as i64, 1]]).output()
}

/// Channels are its steps, and rows its batch.
fn recurrent(
    net: &mut Builder,
    input: &str,
    shape @ [.., width]: [usize; 3],
    operator: &str,
    gates: usize,
) -> String {
    let steps = with_lists(net, "Squeeze", input, &[&[0]]).output();
    let [weights, recurrence] = [(); 2].map(|()| {
        net.random(
            &[1, gates * width, width],
            0.0,
            (width as f32).sqrt().recip(),
        )
    });
    let bias = net.random(&[1, 2 * gates * width], 0.0, 0.2);
    let states = net
        .node(operator, &[&steps, &weights, &recurrence, &bias])
        .int("hidden_size", width as i64)
        .output();
    restored(net, &states, shape)
}

/// Weights of 8 bits, and their scale.
fn integer_weights(net: &mut Builder, dims: &[usize]) -> [String; 2] {
    let draws = net.draw(dims.iter().product(), 64.0);
    let bytes = Vec::from_iter(draws.into_iter().map(|it| it as i8 as u8));
    [
        net.bytes(dims, &bytes, INT8),
        net.scalar((64.0 * (dims[0] as f32).sqrt()).recip()),
    ]
}

fn q_linear(net: &mut Builder, input: &str, operator: &str, dims: &[usize]) -> String {
    let (scale, zero) = (net.scalar(1.0 / 32.0), net.bytes(&[], &[128], UINT8));
    let ([weights, weight_scale], weight_zero) =
        (integer_weights(net, dims), net.bytes(&[], &[0], INT8));
    let integers = net.apply("QuantizeLinear", &[input, &scale, &zero]);
    let product = net.apply(
        operator,
        &[
            &integers,
            &scale,
            &zero,
            &weights,
            &weight_scale,
            &weight_zero,
            &scale,
            &zero,
        ],
    );
    net.apply("DequantizeLinear", &[&product, &scale, &zero])
}

fn dynamic(net: &mut Builder, input: &str, operator: &str, dims: &[usize]) -> String {
    let [integers, scale, zero] = net.node("DynamicQuantizeLinear", &[input]).outputs();
    let [weights, weight_scale] = integer_weights(net, dims);
    let (sums, scales) = (
        net.apply(operator, &[&integers, &weights, &zero]),
        net.apply("Mul", &[&scale, &weight_scale]),
    );
    let floats = net.node("Cast", &[&sums]).int("to", FLOAT.into()).output();
    net.apply("Mul", &[&floats, &scales])
}
