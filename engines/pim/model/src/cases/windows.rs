//! Convolutions, pools and reductions.

use super::{Attributes, Cases, IMAGE, conv, transpose, with_lists};

const SEQUENCE: &[usize] = &[1, 3, 20];

pub(crate) fn add(cases: &mut Cases) {
    convolutions(cases);
    pools(cases);
    reductions(cases);
}

fn convolutions(cases: &mut Cases) {
    let mut case = |name, dims: &[usize], weights: &[usize], set: Attributes| {
        cases.add(name, 13, dims, |net, x| set(conv(net, x, weights)).output());
    };
    case("conv", IMAGE, &[6, 4, 3, 3], |it| it.ints("pads", &[1; 4]));
    case("conv_pointwise_strided", IMAGE, &[5, 4, 1, 1], |it| {
        it.ints("strides", &[2, 2])
    });
    case("conv_asymmetric", IMAGE, &[3, 4, 2, 5], |it| {
        it.ints("pads", &[0, 2, 1, 3]).ints("strides", &[1, 2])
    });
    case("conv_dilated", IMAGE, &[3, 4, 3, 3], |it| {
        it.ints("dilations", &[2, 3]).ints("pads", &[2, 1, 2, 1])
    });
    case("conv_grouped", IMAGE, &[6, 2, 3, 3], |it| {
        it.int("group", 2)
    });
    case("conv_depthwise", IMAGE, &[4, 1, 3, 3], |it| {
        it.int("group", 4)
            .ints("pads", &[1; 4])
            .ints("strides", &[2, 2])
    });
    case("conv_depthwise_doubling", IMAGE, &[8, 1, 3, 3], |it| {
        it.int("group", 4)
    });
    case("conv_same_upper", IMAGE, &[3, 4, 4, 2], |it| {
        it.text("auto_pad", "SAME_UPPER").ints("strides", &[2, 2])
    });
    case("conv_same_lower", IMAGE, &[3, 4, 4, 2], |it| {
        it.text("auto_pad", "SAME_LOWER")
    });
    case("conv_valid", IMAGE, &[3, 4, 3, 3], |it| {
        it.text("auto_pad", "VALID")
    });
    case("conv_pads_wider_than_kernel", IMAGE, &[2, 4, 1, 1], |it| {
        it.ints("pads", &[2; 4])
    });
    case(
        "conv_many_channels",
        &[1, 150, 4, 3],
        &[140, 150, 3, 3],
        |it| it.ints("pads", &[1; 4]),
    );
    case("conv_symbolic_batch", &[0, 4, 7, 9], &[3, 4, 3, 3], |it| it);
    case("conv_1d", SEQUENCE, &[5, 3, 4], |it| {
        it.ints("pads", &[3, 0])
            .ints("dilations", &[2])
            .ints("strides", &[3])
    });
    cases.add("conv_without_bias", 9, IMAGE, |net, x| {
        let weights = net.weights(&[2, 4, 3, 3]);
        net.apply("Conv", &[x, &weights])
    });
    cases.add("conv_with_weights_from_nodes", 13, IMAGE, |net, x| {
        let values = net.draw(8, 0.5);
        let weights = net
            .node("Constant", &[])
            .tensor("value", &[2, 4, 1, 1], &values)
            .output();
        let shape = net.ints(&[2]);
        let bias = net
            .node("ConstantOfShape", &[&shape])
            .tensor("value", &[1], &[0.25])
            .output();
        net.apply("Conv", &[x, &weights, &bias])
    });
    for (name, operator) in [
        ("pad_into_conv", "Conv"),
        ("pad_into_average_pool", "AveragePool"),
    ] {
        cases.add(name, 13, IMAGE, |net, x| {
            let padded = with_lists(net, "Pad", x, &[&[0, 0, 1, 0, 0, 0, 2, 1]]).output();
            let node = match operator {
                "Conv" => conv(net, &padded, &[3, 4, 3, 3]),
                _ => net.node(operator, &[&padded]),
            };
            node.ints("kernel_shape", &[3, 3])
                .ints("pads", &[1; 4])
                .output()
        });
    }
    cases.add("pad_before_max_pool", 13, IMAGE, |net, x| {
        let padded = with_lists(net, "Pad", x, &[&[0, 0, 1, 1, 0, 0, 1, 1]]).output();
        net.node("MaxPool", &[&padded])
            .ints("kernel_shape", &[2, 2])
            .output()
    });
}

fn pools(cases: &mut Cases) {
    let variants: [(&str, &[usize], Attributes); 8] = [
        ("", IMAGE, |it| {
            it.ints("kernel_shape", &[2, 3]).ints("strides", &[2, 3])
        }),
        ("_padded", IMAGE, |it| {
            it.ints("kernel_shape", &[3, 3])
                .ints("strides", &[2, 2])
                .ints("pads", &[1, 0, 1, 2])
        }),
        ("_ceil", IMAGE, |it| {
            it.ints("kernel_shape", &[2, 4])
                .ints("strides", &[2, 2])
                .int("ceil_mode", 1)
        }),
        ("_ceil_drops_a_window", IMAGE, |it| {
            let it = it.ints("kernel_shape", &[2, 2]).ints("strides", &[2, 2]);
            it.ints("pads", &[1; 4]).int("ceil_mode", 1)
        }),
        ("_dilated", IMAGE, |it| {
            it.ints("kernel_shape", &[2, 3]).ints("dilations", &[3, 2])
        }),
        ("_same_upper", IMAGE, |it| {
            it.ints("kernel_shape", &[2, 3])
                .text("auto_pad", "SAME_UPPER")
        }),
        ("_same_lower", IMAGE, |it| {
            it.ints("kernel_shape", &[2, 4])
                .text("auto_pad", "SAME_LOWER")
        }),
        ("_1d", SEQUENCE, |it| {
            it.ints("kernel_shape", &[3])
                .ints("strides", &[2])
                .ints("pads", &[1, 1])
        }),
    ];
    for (variant, dims, set) in variants {
        cases.single(&format!("max_pool{variant}"), 19, dims, "MaxPool", set);
        cases.single(
            &format!("average_pool{variant}"),
            19,
            dims,
            "AveragePool",
            set,
        );
    }
    cases.single(
        "average_pool_counting_pads",
        11,
        IMAGE,
        "AveragePool",
        |it| {
            it.ints("kernel_shape", &[3, 3])
                .ints("pads", &[1; 4])
                .int("count_include_pad", 1)
        },
    );
    cases.single(
        "average_pool_counting_pads_ceil",
        19,
        IMAGE,
        "AveragePool",
        |it| {
            let it = it
                .ints("kernel_shape", &[4, 4])
                .ints("strides", &[2, 2])
                .ints("pads", &[1; 4]);
            it.int("count_include_pad", 1).int("ceil_mode", 1)
        },
    );
    cases.single(
        "global_average_pool",
        13,
        IMAGE,
        "GlobalAveragePool",
        |it| it,
    );
    cases.single(
        "global_average_pool_1d",
        13,
        SEQUENCE,
        "GlobalAveragePool",
        |it| it,
    );
    cases.single("global_max_pool", 13, IMAGE, "GlobalMaxPool", |it| it);
}

fn reductions(cases: &mut Cases) {
    let mut mean = |name, set| cases.single(name, 13, IMAGE, "ReduceMean", set);
    mean("mean_of_space", |it| {
        it.ints("axes", &[2, 3]).int("keepdims", 0)
    });
    mean("mean_of_columns", |it| it.ints("axes", &[-1]));
    mean("mean_of_channels", |it| it.ints("axes", &[1]));
    mean("mean_of_channels_and_rows", |it| it.ints("axes", &[1, 2]));
    mean("mean_of_everything", |it| it);
    cases.single("max_of_channels", 13, IMAGE, "ReduceMax", |it| {
        it.ints("axes", &[1])
    });
    cases.add("mean_with_channels_last", 18, IMAGE, |net, x| {
        let pixels = transpose(net, x, &[0, 2, 3, 1]);
        with_lists(net, "ReduceMean", &pixels, &[&[1, 2]]).output()
    });
}
