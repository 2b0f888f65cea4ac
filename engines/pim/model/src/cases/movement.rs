//! Operators that move data, and the shape arithmetic that drives them.

use super::{Attributes, Cases, IMAGE, conv, linear, mix, reshape, transpose, with_lists};

pub(crate) fn add(cases: &mut Cases) {
    joins(cases);
    picks(cases);
    resizes(cases);
    shapes(cases);
}

fn joins(cases: &mut Cases) {
    for (name, axis) in [
        ("concat_channels", 1),
        ("concat_rows", 2),
        ("concat_columns", -1),
    ] {
        cases.add(name, 13, IMAGE, |net, x| {
            let mixed = mix(net, x);
            let joined = net
                .node("Concat", &[x, &mixed, x])
                .int("axis", axis)
                .output();
            net.apply("Relu", &[&joined])
        });
    }
    cases.add("concat_with_a_constant", 13, IMAGE, |net, x| {
        let grid = net.random(&[1, 2, 7, 9], 0.0, 1.0);
        let joined = net.node("Concat", &[&grid, x]).int("axis", 1).output();
        conv(net, &joined, &[3, 6, 3, 3]).output()
    });
    cases.add("concat_flattened_heads", 13, IMAGE, |net, x| {
        let [fine, coarse] = [1, 3].map(|stride| {
            let head = conv(net, x, &[2, 4, 1, 1])
                .ints("strides", &[stride; 2])
                .output();
            let pixels = transpose(net, &head, &[0, 2, 3, 1]);
            net.apply("Flatten", &[&pixels])
        });
        net.node("Concat", &[&fine, &coarse])
            .int("axis", 1)
            .output()
    });
    cases.add("split_evenly", 13, IMAGE, |net, x| {
        let [left, right] = net.node("Split", &[x]).int("axis", 1).outputs();
        net.apply("Mul", &[&left, &right])
    });
    cases.add("split_by_attribute", 11, IMAGE, |net, x| {
        let [top, _, bottom] = net
            .node("Split", &[x])
            .int("axis", 2)
            .ints("split", &[2, 1, 4])
            .outputs();
        net.output(&top);
        bottom
    });
    cases.add("split_with_a_remainder", 18, IMAGE, |net, x| {
        let [_, last] = net
            .node("Split", &[x])
            .int("axis", -1)
            .int("num_outputs", 2)
            .outputs();
        last
    });
    cases.add("shuffle_unit", 13, IMAGE, |net, x| {
        let [kept, worked] = with_lists(net, "Split", x, &[&[2, 2]])
            .int("axis", 1)
            .outputs();
        let worked = conv(net, &worked, &[2, 2, 1, 1]).output();
        let joined = net
            .node("Concat", &[&kept, &worked])
            .int("axis", 1)
            .output();
        let grouped = reshape(net, &joined, &[1, 2, 2, 7, 9]);
        let swapped = transpose(net, &grouped, &[0, 2, 1, 3, 4]);
        let shuffled = reshape(net, &swapped, &[1, 4, 7, 9]);
        conv(net, &shuffled, &[4, 2, 1, 1]).int("group", 2).output()
    });
}

fn picks(cases: &mut Cases) {
    let mut case = |name, opset, operator, lists: &[&[i64]], set: Attributes| {
        cases.add(name, opset, IMAGE, |net, x| {
            set(with_lists(net, operator, x, lists)).output()
        });
    };
    case("slice_by_attributes", 9, "Slice", &[], |it| {
        it.ints("starts", &[1, -5])
            .ints("ends", &[3, 99])
            .ints("axes", &[1, 3])
    });
    case(
        "slice_with_steps",
        13,
        "Slice",
        &[&[1, 0], &[i64::MAX, -1], &[2, 3], &[2, 3]],
        |it| it,
    );
    case(
        "slice_backwards",
        13,
        "Slice",
        &[&[-1], &[-99], &[-2], &[-2]],
        |it| it,
    );
    case("gather", 13, "Gather", &[&[2, 0, -1, 2]], |it| {
        it.int("axis", 1)
    });
    case(
        "pad_with_zeros",
        13,
        "Pad",
        &[&[0, 1, 2, 0, 0, 2, 0, 3]],
        |it| it,
    );
    case("pad_with_a_value", 9, "Pad", &[], |it| {
        it.ints("pads", &[0, 0, 1, 2, 0, 0, 1, 0])
            .float("value", -1.5)
    });
    let border: &[&[i64]] = &[&[0, 0, 2, 1, 0, 0, 1, 3]];
    case("pad_by_reflection", 13, "Pad", border, |it| {
        it.text("mode", "reflect")
    });
    case("pad_with_the_edge", 13, "Pad", border, |it| {
        it.text("mode", "edge")
    });
    case("tile", 13, "Tile", &[&[1, 2, 1, 2]], |it| it);
    case("transpose_sides", 13, "Transpose", &[], |it| {
        it.ints("perm", &[0, 1, 3, 2])
    });
    case("transpose_reversed", 13, "Transpose", &[], |it| it);
    cases.add(
        "pad_by_reflection_ignoring_a_value",
        18,
        &[1, 2, 9],
        |net, x| {
            let (pads, value, axes) = (net.ints(&[2, 3]), net.scalar(5.0), net.ints(&[-1]));
            net.node("Pad", &[x, &pads, &value, &axes])
                .text("mode", "reflect")
                .output()
        },
    );
    cases.add("expand", 13, &[1, 3, 1, 5], |net, x| {
        with_lists(net, "Expand", x, &[&[4, 1]]).output()
    });
}

fn resizes(cases: &mut Cases) {
    let mut case = |name, opset, scales: [f32; 2], set: Attributes| {
        cases.add(name, opset, IMAGE, |net, x| {
            let scales = net.floats(&[4], &[1.0, 1.0, scales[0], scales[1]]);
            let node = match opset {
                9 => net.node("Upsample", &[x, &scales]),
                10 => net.node("Resize", &[x, &scales]),
                _ => net.node("Resize", &[x, "", &scales]),
            };
            set(node).output()
        });
    };
    const COORDINATES: &str = "coordinate_transformation_mode";
    case("upsample", 9, [2.0, 3.0], |it| it);
    case("resize_opset_10", 10, [3.0, 1.5], |it| it);
    case("resize_as_pytorch_does", 13, [2.0, 2.0], |it| {
        it.text(COORDINATES, "asymmetric")
            .text("nearest_mode", "floor")
    });
    case("resize_by_fractions", 13, [1.5, 0.6], |it| it);
    case("resize_aligning_corners", 13, [2.0, 2.0], |it| {
        it.text(COORDINATES, "align_corners")
            .text("nearest_mode", "round_prefer_ceil")
    });
    cases.add("resize_to_match_a_skip", 13, IMAGE, |net, x| {
        let coarse = conv(net, x, &[4, 4, 3, 3])
            .ints("strides", &[2, 2])
            .output();
        let sizes = net.apply("Shape", &[x]);
        let fine = net.apply("Resize", &[&coarse, "", "", &sizes]);
        net.apply("Add", &[&fine, x])
    });
}

fn shapes(cases: &mut Cases) {
    cases.add("reshape_between_convs", 13, IMAGE, |net, x| {
        let mixed = mix(net, x);
        let recut = reshape(net, &mixed, &[0, 6, -1, 7]);
        conv(net, &recut, &[3, 6, 3, 3]).output()
    });
    cases.add("pixel_shuffle", 13, IMAGE, |net, x| {
        let blocks = reshape(net, x, &[1, 1, 2, 2, 7, 9]);
        let woven = transpose(net, &blocks, &[0, 1, 4, 2, 5, 3]);
        reshape(net, &woven, &[1, 1, 14, 18])
    });
    cases.add("sequence_as_image", 13, &[1, 3, 20], |net, x| {
        let image = with_lists(net, "Unsqueeze", x, &[&[2]]).output();
        let result = conv(net, &image, &[5, 3, 1, 3]).output();
        with_lists(net, "Squeeze", &result, &[&[-2]]).output()
    });
    cases.add("squeeze_by_attributes", 11, IMAGE, |net, x| {
        let pooled = net.apply("GlobalAveragePool", &[x]);
        let vector = net.apply("Squeeze", &[&pooled]);
        let row = net
            .node("Unsqueeze", &[&vector])
            .ints("axes", &[0])
            .output();
        linear(net, &row, [3, 4])
    });
    // `x.view(x.size(0), x.numel() // x.size(0))`, as PyTorch traces it.
    cases.add("view_with_computed_shape", 13, &[0, 4, 7, 9], |net, x| {
        let (shape, zero) = (net.apply("Shape", &[x]), net.int_array(&[], &[0]));
        let (batch, size) = (
            net.apply("Gather", &[&shape, &zero]),
            net.apply("Size", &[x]),
        );
        let rest = net.apply("Div", &[&size, &batch]);
        let [batch, rest] =
            [batch, rest].map(|it| with_lists(net, "Unsqueeze", &it, &[&[0]]).output());
        let wanted = net.node("Concat", &[&batch, &rest]).int("axis", 0).output();
        let flat = net.apply("Reshape", &[x, &wanted]);
        linear(net, &flat, [5, 252])
    });
}
