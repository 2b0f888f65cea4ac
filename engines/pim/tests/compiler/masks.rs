//! Attention masks in the forms that exporters and hand-written models give them.

use kiln_pim::{Request, Samples, Target};
use kiln_pim_machine::samples::{self, Port};
use kiln_pim_model::builder::Builder;
use tempfile::NamedTempFile;

use crate::harness::{Outcome, SampleFile, rows, run_model, tiny};

const TOKENS: usize = 6;
const SCORES: &[usize] = &[1, TOKENS, TOKENS];
const BOOL: i32 = 9;

/// `body` gets scores, and whether each query may see each key: one that is neither padding on the
/// left nor in the future. So some queries see nothing.
fn compile(body: impl FnOnce(&mut Builder, &str, &str) -> String) -> Outcome {
    let mut net = Builder::new("masked", 17);
    let (scores, real) = (
        net.input("x", SCORES),
        net.typed_input("real", &[1, TOKENS], BOOL),
    );
    let past = Vec::from_iter((0..TOKENS * TOKENS).map(|at| u8::from(at % TOKENS <= at / TOKENS)));
    let past = net.bytes(SCORES, &past, BOOL);
    let visible = net.apply("And", &[&real, &past]);
    let output = body(&mut net, &scores, &visible);
    net.output(&output);

    let scores = rows(
        &SampleFile::new(32, SCORES, |_, draw| 3.0 * draw).path(),
        SCORES,
    );
    let real = |nth: usize| Vec::from_iter((0..TOKENS).map(|at| f32::from(at >= nth % 4)));
    let samples = Vec::from_iter(
        scores
            .into_iter()
            .zip(0..)
            .map(|(x, nth)| vec![x, real(nth)]),
    );
    let (file, ports) = (
        NamedTempFile::new().expect("a temporary file"),
        [
            Port::floats("x", SCORES),
            Port::floats("real", &[1, TOKENS]),
        ],
    );
    samples::write(file.path(), &ports, &samples).expect("they are written");
    let request = Request {
        verify: Some(Samples::File(file.path().to_owned())),
        ..tiny(Target::builtin("mesh64").expect("it is built in"))
    };
    run_model(&net.finish(), request)
}

fn filled(net: &mut Builder, values: &str, visible: &str, fill: f32) -> String {
    let fill = net.scalar(fill);
    net.apply("Where", &[visible, values, &fill])
}

fn added(net: &mut Builder, scores: &str, visible: &str, fill: f32) -> String {
    let zero = net.scalar(0.0);
    let mask = filled(net, &zero, visible, fill);
    net.apply("Add", &[scores, &mask])
}

/// A Softmax as PyTorch guards it, and a product that keeps it on the chip.
fn attend(net: &mut Builder, logits: &str) -> String {
    let (shares, zero) = (net.apply("Softmax", &[logits]), net.scalar(0.0));
    let is_nan = net.apply("IsNaN", &[&shares]);
    let (shares, values) = (
        net.apply("Where", &[&is_nan, &zero, &shares]),
        net.weights(&[TOKENS, TOKENS]),
    );
    net.apply("MatMul", &[&shares, &values])
}

#[track_caller]
fn assert_accurate(outcome: &Outcome) {
    let verification = outcome.verified_within(0.1).verification.as_ref();
    let error = verification.and_then(|it| it.outputs[0].error);
    assert!(error.is_some_and(|it| it < 0.1), "{error:?}");
}

#[test]
fn any_mask_may_hide_whole_rows_and_may_be_scaled_afterwards() {
    for apply in [filled, added] {
        for (fill, divisor) in [
            (-1e4, 1.0),
            (f32::MIN, 1.0),
            (f32::NEG_INFINITY, 1.0),
            (-1e12, 4.0),
            (f32::NEG_INFINITY, 100.0),
        ] {
            let outcome = compile(|net, scores, visible| {
                let divisor = net.scalar(divisor);
                let scores = net.apply("Mul", &[scores, &divisor]);
                let masked = apply(net, &scores, visible, fill);
                let logits = net.apply("Div", &[&masked, &divisor]);
                attend(net, &logits)
            });
            println!("{fill} over {divisor}");
            assert_accurate(&outcome);
            assert_eq!(outcome.warnings, [""; 0]);
        }
    }
}

#[test]
fn a_mask_that_is_scaled_down_until_it_hides_little_keeps_its_size() {
    assert_accurate(&compile(|net, scores, visible| {
        let divisor = net.scalar(500.0);
        let scores = net.apply("Mul", &[scores, &divisor]);
        let masked = filled(net, &scores, visible, -1000.0);
        let logits = net.apply("Div", &[&masked, &divisor]);
        attend(net, &logits)
    }));
}

#[test]
fn masked_logits_as_an_output_keep_the_visible_ones_or_fail() {
    assert_accurate(&compile(|net, scores, visible| {
        added(net, scores, visible, -1e4)
    }));
    let message = compile(|net, scores, visible| filled(net, scores, visible, -1e9)).inaccuracy();
    assert!(message.contains("holds masked values"), "{message}");
}

#[test]
fn a_log_softmax_gives_the_files_own_number_for_what_is_hidden() {
    let outcome = compile(|net, scores, visible| {
        let masked = filled(net, scores, visible, -1e4);
        net.apply("LogSoftmax", &[&masked])
    });
    assert_accurate(&outcome);
    let first_query = &outcome.rows("outputs.npy", SCORES)[0][..2];
    assert!(
        first_query[0].abs() < 0.1 && (first_query[1] + 1e4).abs() < 20.0,
        "{first_query:?}"
    );
}
