//! Random small networks on random small chips. `PROPTEST_CASES` sets how many, and
//! `PROPTEST_RNG_SEED` which.

use std::cell::Cell;
use std::num::NonZeroUsize;

use kiln_pim::{Chips, Error, Objective, Options, Stages, Transfers};
use kiln_pim_model::Model;
use kiln_pim_model::builder::Builder;
use kiln_pim_model::cases::layers::{LAYERS, OPSET, UNARY};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::chips::Chip;
use crate::harness::{Outcome, count, run_model, tiny};

/// Of each layer with the float model, given the float model's values as its inputs.
const LEAST_COSINE: f64 = 0.98;

#[derive(Clone, Copy, Debug)]
struct Slide {
    kernel: usize,
    stride: usize,
    dilation: usize,
    pads: [usize; 2],
}

#[derive(Clone, Debug)]
enum Op {
    Conv {
        slides: [Slide; 2],
        per_group: usize,
        groups: Index,
    },
    Pool {
        operator: &'static str,
        slides: [Slide; 2],
    },
    Unary(&'static str),
    /// By its name.
    Layer(&'static str),
    /// With an earlier value that suits, which may be the input itself.
    Binary(&'static str, Index),
    Transpose,
    Dense(usize),
}

/// A value, with its channels, height and width.
#[derive(Clone)]
struct Map(String, [usize; 3]);

fn slide() -> impl Strategy<Value = Slide> {
    (
        1..=4usize,
        1..=3usize,
        1..=2usize,
        [0..=2usize, 0..=2usize],
        any::<bool>(),
    )
        .prop_map(|(kernel, stride, dilation, pads, strided)| Slide {
            kernel,
            stride: if strided { stride } else { 1 },
            dilation,
            pads,
        })
}

fn op() -> impl Strategy<Value = Op> {
    prop_oneof![
        8 => ([slide(), slide()], 1..=9usize, any::<Index>()).prop_map(|(slides, per_group, groups)| Op::Conv { slides, per_group, groups }),
        3 => (select(&["MaxPool", "AveragePool"]), [slide(), slide()]).prop_map(|(operator, slides)| Op::Pool { operator, slides }),
        2 => select(&["Relu", "Relu", "GlobalAveragePool"]).prop_map(Op::Unary),
        4 => select(UNARY).prop_map(Op::Unary),
        12 => select(LAYERS).prop_map(|(name, _)| Op::Layer(name)),
        5 => (select(&["Add", "Sub", "Mul", "Concat", "Concat"]), any::<Index>()).prop_map(|(operator, other)| Op::Binary(operator, other)),
        1 => Just(Op::Transpose),
        1 => (1..=20usize).prop_map(Op::Dense),
    ]
}

fn chip() -> impl Strategy<Value = Chip> {
    let size = [select(&[4, 8, 16, 27, 64]), select(&[8, 20, 32, 128])];
    (
        1..=12usize,
        select(&[6, 24, 100, 400]),
        size,
        select(&[1, 2, 4, 8]),
        select(&[1, 1, 2, 8]),
        select(&[3 << 10, 12 << 10, 1 << 20]),
        select(&[1, 40]),
    )
        .prop_map(
            |(cores, crossbars, crossbar_size, cell_bits, rob_size, memory, global_latency)| Chip {
                cores,
                crossbars,
                crossbar_size,
                cell_bits,
                rob_size,
                memory,
                global_latency,
            },
        )
}

/// A window's attributes, shrunk to fit the map, and the output's height and width.
fn fit(
    slides: [Slide; 2],
    [_, height, width]: [usize; 3],
    pool: bool,
) -> ([(&'static str, Vec<i64>); 4], [usize; 2]) {
    let shrink = |mut slide: Slide, extent: usize| {
        slide.dilation = if pool { 1 } else { slide.dilation };
        slide.kernel = slide.kernel.min((extent - 1) / slide.dilation + 1);
        slide.pads = slide
            .pads
            .map(|pad| if pool { pad.min(slide.kernel - 1) } else { pad });
        (
            slide,
            (extent + slide.pads[0] + slide.pads[1] - (slide.kernel - 1) * slide.dilation - 1)
                / slide.stride
                + 1,
        )
    };
    let ((y, rows), (x, columns)) = (shrink(slides[0], height), shrink(slides[1], width));
    let list = |values: &[usize]| values.iter().map(|&value| value as i64).collect();
    let attributes = [
        ("kernel_shape", list(&[y.kernel, x.kernel])),
        ("strides", list(&[y.stride, x.stride])),
        ("pads", list(&[y.pads[0], x.pads[0], y.pads[1], x.pads[1]])),
        ("dilations", list(&[y.dilation, x.dilation])),
    ];
    (attributes, [rows, columns])
}

fn apply(net: &mut Builder, op: &Op, Map(input, shape): &Map, earlier: &[Map]) -> Map {
    let [channels, height, width] = *shape;
    match *op {
        Op::Conv {
            slides,
            per_group,
            groups,
        } => {
            let divisors: Vec<usize> = [1, 1, channels]
                .into_iter()
                .chain((2..channels).filter(|n| channels % n == 0))
                .collect();
            let groups = *groups.get(&divisors);
            let outputs = groups
                * if groups > 1 {
                    1 + per_group / 7
                } else {
                    per_group
                };
            let (attributes, [rows, columns]) = fit(slides, *shape, false);
            let weights = net.weights(&[
                outputs,
                channels / groups,
                attributes[0].1[0] as usize,
                attributes[0].1[1] as usize,
            ]);
            let bias = net.random(&[outputs], 0.0, 0.2);
            let node = net
                .node("Conv", &[input, &weights, &bias])
                .int("group", groups as i64);
            Map(
                attributes
                    .iter()
                    .fold(node, |node, (name, values)| node.ints(name, values))
                    .output(),
                [outputs, rows, columns],
            )
        }
        Op::Pool { operator, slides } => {
            let (attributes, [rows, columns]) = fit(slides, *shape, true);
            let node = attributes[..3]
                .iter()
                .fold(net.node(operator, &[input]), |node, (name, values)| {
                    node.ints(name, values)
                });
            Map(node.output(), [channels, rows, columns])
        }
        Op::Unary(operator) => Map(
            net.apply(operator, &[input]),
            if operator == "GlobalAveragePool" {
                [channels, 1, 1]
            } else {
                *shape
            },
        ),
        Op::Binary(operator, other) => {
            let from = usize::from(operator == "Concat");
            let suitable: Vec<&Map> = earlier
                .iter()
                .filter(|map| map.1[from..] == shape[from..])
                .collect();
            let Map(other, [other_channels, ..]) = other.get(&suitable);
            // A value less itself is 0, whose cosine means nothing.
            let other = match operator {
                "Sub" => &net.apply("Sigmoid", &[other]),
                _ => other,
            };
            let node = net.node(operator, &[input, other]);
            let node = if from == 1 { node.int("axis", 1) } else { node };
            Map(
                node.output(),
                [channels + from * other_channels, height, width],
            )
        }
        Op::Layer(name) => {
            let (_, layer) = LAYERS
                .iter()
                .find(|it| it.0 == name)
                .expect("it was drawn from them");
            Map(layer(net, input, *shape), *shape)
        }
        Op::Transpose => Map(
            net.node("Transpose", &[input])
                .ints("perm", &[0, 2, 3, 1])
                .output(),
            [height, width, channels],
        ),
        Op::Dense(outputs) => {
            let weights = net.weights(&[outputs, channels, height, width]);
            Map(net.apply("Conv", &[input, &weights]), [outputs, 1, 1])
        }
    }
}

/// Each operator reads one of the latest values. A value that nothing reads is an output.
fn network(shape: [usize; 3], ops: &[(Op, usize)]) -> Model {
    let mut net = Builder::new("random", OPSET);
    let mut maps = vec![Map(
        net.input("x", &[1, shape[0], shape[1], shape[2]]),
        shape,
    )];
    let mut read = vec![false; ops.len() + 1];
    for (op, age) in ops {
        let input = maps.len().saturating_sub(1 + age);
        read[input] = true;
        maps.push(apply(&mut net, op, &maps[input], &maps));
    }
    maps.iter()
        .zip(read)
        .filter(|(_, read)| !read)
        .for_each(|(map, _)| net.output(&map.0));
    net.finish()
}

#[test]
fn a_program_equals_the_integer_reference_and_follows_the_floats_or_does_not_fit() {
    let mut config = Config {
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let (cases, compiled) = (config.cases, Cell::new(0));
    let strategy = (
        [1..=12usize, 1..=14usize, 1..=11usize],
        prop::collection::vec((op(), select(&[0, 0, 0, 0, 1, 2])), 1..9),
        chip(),
        select(&[0, 0, 0, 1, 2, 3]),
        select(&[Transfers::Auto, Transfers::Global, Transfers::Direct]),
    );
    let tested = TestRunner::new(config).run(&strategy, |(shape, ops, chip, stages, transfers)| {
        let stages = NonZeroUsize::new(stages).map_or(Stages::Auto, Stages::Exactly);
        let mut request = tiny(chip.target());
        // A random network may magnify any rounding, so each layer is judged by itself.
        request.options = Options {
            stages,
            transfers,
            max_error: Some(f64::INFINITY),
            ..request.options
        };
        let model = network(shape, &ops);
        let outcome = run_model(&model, request.clone());
        match &outcome.result {
            Err(Error::TooLarge { needed, chips, .. }) => {
                assert!(*needed > chip.cores * chip.crossbars);
                (request.options.segments.chips, request.options.stages) =
                    (Chips::Auto, Stages::Auto);
                match run_model(&model, request).result {
                    Ok(summary) => {
                        assert_eq!(summary.computed.map(|it| it.chips), *chips);
                        assert!(summary.verification.is_some_and(|it| it.bit_exact));
                    }
                    Err(error) => assert!(error.is_bad_input(), "{error}"),
                }
            }
            Err(Error::Unpackable { needed, .. }) => {
                assert!(2 * needed > chip.cores * chip.crossbars)
            }
            Err(Error::TooManyStages { asked, most }) => assert!(asked > most),
            Err(Error::Selection(_)) if chip.memory < 1 << 20 => {
                assert!(outcome.refusal().contains("bytes of local memory"))
            }
            _ => {
                check(&outcome, chip, stages);
                (request.options.objective, request.options.evaluation_budget) =
                    (Objective::Latency, count(6));
                let overlapped = run_model(&model, request);
                if overlapped.result.is_ok() || chip.memory >= 1 << 20 {
                    check(&overlapped, chip, stages);
                }
                compiled.set(compiled.get() + 1);
            }
        }
        Ok(())
    });
    tested.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        compiled.get() >= cases * 2 / 3,
        "only {} of {cases} compiled",
        compiled.get()
    );
}

fn check(outcome: &Outcome, chip: Chip, stages: Stages) {
    // See the limits in docs/pim.md.
    let plain = chip.rob_size == 1 && chip.global_latency == 1;
    let summary = outcome.verified_within(if plain { 0.05 } else { 0.13 });
    assert!(summary.resources.local_memory_bytes <= chip.memory as u64);
    assert!(Some(summary.bounds.lower_bound_ns) <= summary.simulated.interval_ns);
    assert!(Some(summary.bounds.latency_lower_bound_ns) <= summary.simulated.latency_ns);
    assert!(stages == Stages::Auto || stages == Stages::Exactly(count(summary.resources.stages)));
    for layer in outcome.report()["verification"]["layers"]
        .as_array()
        .expect("a list")
    {
        assert!(
            layer["isolated_cosine"].as_f64() >= Some(LEAST_COSINE),
            "{layer}"
        );
    }
}
