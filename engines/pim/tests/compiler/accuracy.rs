//! Programs that are exact and yet far from the float model fail, with the cause named.

use kiln_pim::{Request, Samples};
use kiln_pim_model::Model;
use kiln_pim_model::builder::Builder;

use crate::chips::SMALL;
use crate::harness::{Outcome, SampleFile, count, run, run_model, tiny};

pub(crate) const DIMS: &[usize] = &[1, 8];

/// `y = dense((x - before) / units) * gains + after`
pub(crate) fn dense(before: f32, units: [f32; 8], gains: [f32; 8], after: f32) -> Model {
    let mut net = Builder::new("dense", 13);
    let input = net.input("x", DIMS);
    let [before, after] = [before, after].map(|value| net.scalar(value));
    let [units, gains] = [units, gains].map(|values| net.floats(&[8], &values));
    let weights = net.weights(&[8, 8]);
    let mut value = input;
    for (operator, operand) in [
        ("Sub", before),
        ("Div", units),
        ("MatMul", weights),
        ("Mul", gains),
    ] {
        value = net.apply(operator, &[&value, &operand]);
    }
    let output = net.node("Add", &[&value, &after]).named("y").output();
    net.output(&output);
    net.finish()
}

pub(crate) fn plain() -> Model {
    dense(0.0, [1.0; 8], [1.0; 8], 0.0)
}

pub(crate) fn offset_output() -> Model {
    dense(0.0, [1.0; 8], [1.0; 8], 200.0)
}

/// `y = x + ((1000 * x + x0) - 1000 * x) * gains`, where 8-bit weights lose the difference.
pub(crate) fn cancelling(gains: [f32; 8]) -> Model {
    let mut net = Builder::new("cancelling", 13);
    let input = net.input("x", DIMS);
    let large = Vec::from_iter((0..64).map(|at| if at % 9 == 0 { 1000.0 } else { 0.0 }));
    let larger = Vec::from_iter(
        large
            .iter()
            .enumerate()
            .map(|(at, it)| it + f32::from(at < 8)),
    );
    let [a, b] = [larger, large].map(|weights| {
        let weights = net.floats(&[8, 8], &weights);
        net.apply("MatMul", &[&input, &weights])
    });
    let (difference, gains) = (net.apply("Sub", &[&a, &b]), net.floats(&[8], &gains));
    let scaled = net.apply("Mul", &[&difference, &gains]);
    let output = net.node("Add", &[&input, &scaled]).named("y").output();
    net.output(&output);
    net.finish()
}

pub(crate) fn lossy() -> Model {
    cancelling([1.0; 8])
}

pub(crate) fn request(calibration: Option<&SampleFile>, verify: Option<&SampleFile>) -> Request {
    let mut request = tiny(SMALL.target());
    request.options.evaluation_budget = count(1);
    request.calibration = calibration.map(SampleFile::path);
    request.verify = verify.map(|file| Samples::File(file.path()));
    request
}

fn verify(model: &Model, shape: impl Fn(usize, f32) -> f32) -> Outcome {
    run_model(
        model,
        request(None, Some(&SampleFile::new(64, DIMS, shape))),
    )
}

#[track_caller]
fn assert_blames(outcome: &Outcome, parts: &[&str]) {
    let message = outcome.inaccuracy();
    for part in parts {
        assert!(message.contains(part), "{message}");
    }
    let names_calibration = |text: &str| text.contains("calibrat");
    assert_eq!(
        names_calibration(&message),
        parts.iter().copied().any(names_calibration),
        "{message}"
    );
}

#[test]
fn offsets_and_units_that_differ_between_channels_cost_no_accuracy() {
    let sizes = [1e5, 1.0, 1e-3, 40.0, 1.0, 1.0, 1e-5, 7.0];
    for outcome in [
        verify(&offset_output(), |_, draw| draw),
        verify(&dense(300.0, [1.0; 8], [1.0; 8], 0.0), |_, draw| {
            300.0 + draw
        }),
        verify(&dense(0.0, [1.0; 8], sizes, 0.0), |_, draw| draw),
        verify(&dense(0.0, sizes, [1.0; 8], 0.0), |at, draw| {
            sizes[at] * draw
        }),
    ] {
        let output = &outcome.verified().verification.as_ref().unwrap().outputs[0];
        assert!(output.worst_channel_error.unwrap() < 0.03, "{output:?}");
    }
}

#[test]
fn a_lost_channel_fails_and_its_layer_is_named() {
    let mut gains = [0.0; 8];
    gains[3] = 1.0;
    let outcome = verify(&cancelling(gains), |_, draw| draw);
    assert!(outcome.inaccuracy().contains("channel 3 of output `y`"));
    let verification = outcome.report()["verification"].take();
    let last = verification["layers"].as_array().unwrap().last().unwrap();
    assert!(last["worst_channel_error"].as_f64() > Some(0.5), "{last}");
    assert_eq!(verification["lossiest_layers"][0], "y");
}

#[test]
fn a_row_of_zeros_leaves_a_normalisation_accurate_for_the_others() {
    let mut net = Builder::new("norm", 17);
    let (input, gain) = (net.input("x", &[1, 4, 8]), net.floats(&[8], &[1.0; 8]));
    let output = net
        .node("LayerNormalization", &[&input, &gain])
        .float("epsilon", 1e-12)
        .output();
    net.output(&output);
    let samples = SampleFile::new(16, &[1, 4, 8], |at, draw| if at < 8 { 0.0 } else { draw });
    let outcome = run_model(&net.finish(), request(None, Some(&samples)));
    assert!(outcome.verified().verification.as_ref().unwrap().cosine > Some(0.999));
}

#[test]
fn calibration_is_blamed_when_it_is_the_cause() {
    let usual = SampleFile::new(32, DIMS, |_, draw| draw);
    for (factor, cause) in [(10.0, "`x` saturates"), (0.004, "`x` reaches only")] {
        let unlike = SampleFile::new(16, DIMS, |_, draw| factor * draw);
        let outcome = run_model(&plain(), request(Some(&usual), Some(&unlike)));
        assert_blames(&outcome, &[cause, "calibrate on samples like these"]);
    }
}

#[test]
fn weights_are_blamed_when_they_are_the_cause() {
    // The first input is always 0, and its weight leaves the others no steps.
    let mut net = Builder::new("weights", 13);
    let input = net.input("x", DIMS);
    let weights = net.floats(&[8, 1], &[1e5, 1.0, -1.0, 1.0, -1.0, 1.0, -1.0, 1.0]);
    let output = net.apply("MatMul", &[&input, &weights]);
    net.output(&output);
    let outcome = verify(&net.finish(), |at, draw| if at == 0 { 0.0 } else { draw });
    assert_blames(&outcome, &["the rounding of the weights"]);
}

#[test]
fn the_limit_can_be_moved_either_way() {
    let samples = SampleFile::new(64, DIMS, |_, draw| draw);
    let with = |model: &Model, limit: Option<f64>| {
        let mut request = request(None, Some(&samples));
        request.options.max_error = limit;
        run_model(model, request)
    };
    let failed = with(&lossy(), None).report();
    let proven = failed["verification"]["proven_error"].as_f64().unwrap();
    with(&lossy(), Some(1.01 * proven)).verified();
    with(&lossy(), Some(0.99 * proven)).inaccuracy();
    with(&plain(), None).verified();
    with(&plain(), Some(1e-4)).inaccuracy();
    assert!(with(&plain(), Some(f64::NAN)).refusal().contains("above 0"));
}

#[test]
fn good_programs_pass_on_any_number_of_samples() {
    let mut net = Builder::new("classifier", 13);
    let (input, weights) = (net.input("x", DIMS), net.random(&[8, 100], 0.0, 4.0));
    let logits = net.apply("MatMul", &[&input, &weights]);
    let probabilities = net.apply("Softmax", &[&logits]);
    net.output(&probabilities);
    let classifier = net.finish();
    for samples in [1, 2, 3, 8, 100] {
        let mut zoo = request(None, None);
        zoo.verify = Some(Samples::Seeded(samples));
        run(&zoo).verified();
        let file = SampleFile::new(samples, DIMS, |_, draw| draw);
        for model in [&plain(), &classifier] {
            run_model(model, request(None, Some(&file))).verified();
        }
    }
}

#[test]
fn a_model_that_the_reference_runtime_cannot_run_is_still_judged() {
    let mut net = Builder::new("wrapped", 19);
    let (input, pads) = (net.input("x", DIMS), net.ints(&[0, 1, 0, 1]));
    let wrapped = net
        .node("Pad", &[&input, &pads])
        .text("mode", "wrap")
        .output();
    net.output(&wrapped);
    let [usual, larger] = [1.0, 50.0].map(|size| SampleFile::new(16, DIMS, |_, draw| size * draw));
    let outcome = run_model(&net.finish(), request(Some(&usual), Some(&larger)));
    assert_blames(&outcome, &["`x` saturates", "calibrate on"]);
    assert!(outcome.warnings[0].contains("import was not checked"));
}
