//! Samples that show little of an output's range, or are few.

use kiln_pim::REPORT_PAGE;
use kiln_pim_model::Model;
use kiln_pim_model::builder::Builder;

use crate::accuracy::{DIMS, lossy, plain, request};
use crate::harness::{Outcome, SampleFile, run_model};

/// `y = last(x * gains + biases)`, for as many of the inputs as there are gains.
fn head(gains: &[f32], biases: &[f32], last: &str) -> Model {
    let mut net = Builder::new("head", 13);
    let count = gains.len();
    let mut weights = vec![0.0; 8 * count];
    for (at, &gain) in gains.iter().enumerate() {
        weights[at * count + at] = gain;
    }
    let input = net.input("x", DIMS);
    let (weights, biases) = (
        net.floats(&[8, count], &weights),
        net.floats(&[count], biases),
    );
    let product = net.apply("MatMul", &[&input, &weights]);
    let sum = net.apply("Add", &[&product, &biases]);
    let output = net.apply(last, &[&sum]);
    net.output(&output);
    net.finish()
}

/// Samples whose first element is `first(sample, draw)`.
fn with_first(count: usize, first: impl Fn(usize, f32) -> f32) -> SampleFile {
    let seen = std::cell::Cell::new(0);
    SampleFile::new(count, DIMS, |at, draw| match at {
        0 => first(seen.replace(seen.get() + 1), draw),
        _ => draw,
    })
}

fn too_few(outcome: &Outcome) -> bool {
    let verification = outcome
        .verified()
        .verification
        .as_ref()
        .expect("samples were run");
    let page = outcome.text(REPORT_PAGE);
    assert_eq!(
        page.contains("too few to judge"),
        verification.too_few_samples
    );
    verification.too_few_samples
}

#[test]
fn a_classifier_passes_on_negatives_alone_and_its_tail_is_no_import_error() {
    let classifier = head(&[20.0], &[0.0], "Sigmoid");
    let usual = with_first(200, |_, draw| draw);
    for (count, first) in [(16, -0.6), (1, -0.7), (1, -0.8), (1, -0.9)] {
        let negatives = with_first(count, |_, draw| first + 0.05 * draw);
        run_model(&classifier, request(Some(&usual), Some(&negatives))).verified();
    }
}

#[test]
fn a_value_near_0_is_judged_by_the_calibrations_spread() {
    let usual = with_first(200, |_, draw| draw);
    for count in [1, 4, 16] {
        let small = with_first(count, |_, draw| 0.002 + 0.001 * draw);
        let regression = head(&[1.0], &[0.0], "Identity");
        run_model(&regression, request(Some(&usual), Some(&small))).verified();
    }
}

#[test]
fn a_rare_class_is_among_the_spot_checks() {
    let rare = with_first(200, |nth, draw| if nth == 1 { 1.0 } else { 0.001 * draw });
    let outcome = run_model(&head(&[1.0], &[0.0], "Relu"), request(Some(&rare), None));
    // One 1 gives a spread of 0.125 among 64 samples, and of 0.07 among all 200.
    let verification = outcome.verified().verification.as_ref().unwrap();
    assert!(verification.outputs[0].spread > Some(0.1));
}

#[test]
fn an_outlier_in_the_calibration_excuses_nothing() {
    for outlier in [0, 1] {
        let samples = with_first(200, |nth, draw| if nth == outlier { 5000.0 } else { draw });
        let usual = with_first(16, |_, draw| draw);
        let verify = (outlier == 0).then_some(&usual);
        let message = run_model(&plain(), request(Some(&samples), verify)).inaccuracy();
        assert!(message.contains("`x` reaches only"), "{message}");
    }
}

#[test]
fn a_bounded_function_may_have_a_channel_that_hardly_leaves_its_bound() {
    let samples = SampleFile::new(64, DIMS, |_, draw| draw);
    for (last, bias) in [("Sigmoid", -9.0), ("Tanh", 4.5), ("HardSigmoid", -3.49)] {
        let model = head(&[4.0, 4.0, 1.0], &[0.0, 0.0, bias], last);
        run_model(&model, request(Some(&samples), None)).verified();
    }
}

#[test]
fn three_samples_can_fail_a_program_and_those_that_prove_nothing_say_so() {
    let on = |model: &Model, count| {
        let samples = SampleFile::new(count, DIMS, |_, draw| draw);
        run_model(model, request(None, Some(&samples)))
    };
    assert!(too_few(&on(&plain(), 2)));
    assert!(!too_few(&on(&plain(), 16)));
    for count in [3, 4, 5] {
        let outcome = on(&lossy(), count);
        assert!(outcome.result.is_err() || too_few(&outcome), "{count}");
    }
}

#[test]
fn the_cause_is_found_on_few_samples() {
    let usual = SampleFile::new(32, DIMS, |_, draw| draw);
    for count in [1, 4] {
        let larger = SampleFile::new(count, DIMS, |_, draw| 100.0 * draw);
        let message = run_model(&plain(), request(Some(&usual), Some(&larger))).inaccuracy();
        assert!(message.contains("`x` saturates"), "{message}");
    }
}
