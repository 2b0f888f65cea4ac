//! Import and evaluation agree with an independent runtime, tensor by tensor.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kiln_pim_model::builder::Builder;
use kiln_pim_model::runtime::Runtime;
use kiln_pim_model::{Limits, Model, cases, evaluate, seeded_sample, supported_operators, zoo};

/// tract lacks their operators. The compiler's test of ONNX's own examples covers those.
const BEYOND_TRACT: &[&str] = &["attention_layer"];

/// Both must agree to a part in 5,000 of the largest value.
#[track_caller]
pub(crate) fn assert_close(ours: &[f32], truth: &[f32], what: &str) {
    assert_within(2e-4, ours, truth, what);
}

#[track_caller]
fn assert_within(share: f32, ours: &[f32], truth: &[f32], what: &str) {
    assert_eq!(ours.len(), truth.len(), "{what}");
    let scale = truth.iter().fold(0.0, |largest, it| it.abs().max(largest));
    for (index, (a, b)) in ours.iter().zip(truth).enumerate() {
        assert!(
            (a - b).abs() <= share * scale,
            "{what}[{index}]: {a} against {b}"
        );
    }
}

fn uses(model: &Model, operator: &str) -> bool {
    // Field 4 of a node, with its length.
    let field = [&[0x22, operator.len() as u8], operator.as_bytes()].concat();
    model.bytes().windows(field.len()).any(|it| it == field)
}

pub(crate) fn check(model: &Model) {
    let graph = model.import(&Limits::default()).unwrap();
    crate::invariants::check(&graph);
    let sample = seeded_sample(&graph, 1);
    let tensors = evaluate(&graph, &graph.feed(&sample).unwrap());
    let truth = Runtime::new(model, &graph).and_then(|runtime| runtime.run(&sample));
    assert_eq!(
        truth.is_err(),
        BEYOND_TRACT.contains(&model.name()),
        "{}: {:?}",
        model.name(),
        truth.err()
    );
    let Ok(truth) = truth else { return };

    for ((tensor, ours), truth) in graph.tensors.iter().zip(&tensors).zip(&truth.tensors) {
        assert_eq!(truth.is_some(), tensor.in_onnx.is_some());
        if let Some(truth) = truth {
            assert_close(ours, truth, &format!("{}: {}", model.name(), tensor.name));
        }
    }
    // Import leaves out a quantised file's rounding of its activations.
    let is_quantised = uses(model, "QuantizeLinear") || uses(model, "DynamicQuantizeLinear");
    let interface = &graph.host.interface;
    let outputs = interface
        .outputs
        .iter()
        .zip(interface.finish(&graph.results(&tensors)));
    for ((output, ours), truth) in outputs.zip(&truth.outputs) {
        let what = format!("{}: output {}", model.name(), output.name);
        assert!(truth.iter().any(|&it| it != 0.0), "{what} proves nothing");
        assert_within(if is_quantised { 0.03 } else { 2e-4 }, &ours, truth, &what);
    }
}

#[test]
fn every_operator_case_agrees() {
    let fails = |model: &Model| catch_unwind(AssertUnwindSafe(|| check(model))).is_err();
    let cases = cases::all();
    assert_eq!(
        Vec::from_iter(cases.iter().filter(|it| fails(it)).map(Model::name)),
        [""; 0]
    );
}

#[test]
fn every_zoo_network_agrees() {
    zoo::NAMES
        .iter()
        .for_each(|name| check(&zoo::model(name).unwrap()));
}

#[test]
fn every_supported_operator_has_a_case() {
    let cases = cases::all();
    for operator in supported_operators() {
        assert!(cases.iter().any(|case| uses(case, operator)), "{operator}");
    }
}

#[test]
fn the_layers_for_random_networks_have_every_operator_that_can_lie_inside_one() {
    let mut cases = cases::all();
    cases.retain(|case| case.name().ends_with("_layer") || case.name().ends_with("_alone"));
    let missing =
        supported_operators().filter(|operator| !cases.iter().any(|case| uses(case, operator)));
    // Upsample is Resize in an older opset, and the others end a model.
    assert_eq!(
        Vec::from_iter(missing),
        ["ArgMax", "ArgMin", "TopK", "Upsample"]
    );
}

#[test]
fn a_failure_inside_tract_is_an_error() {
    let model = cases::named("conv").unwrap();
    let graph = model.import(&Limits::default()).unwrap();
    let runtime = Runtime::new(&model, &graph).unwrap();
    assert!(runtime.run(&[vec![0.0; 3]]).is_err());
    let mut other = Builder::new("other", 13);
    let input = other.input("y", &[1]);
    other.output(&input);
    let error = Runtime::new(&other.finish(), &graph).err().unwrap();
    assert!(error.to_string().contains("no value called `x`"), "{error}");
}
