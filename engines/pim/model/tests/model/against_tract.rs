//! Import and evaluation agree with an independent runtime, tensor by tensor.

use kiln_pim_model::builder::Builder;
use kiln_pim_model::graph::{Graph, Port};
use kiln_pim_model::runtime::Runtime;
use kiln_pim_model::{
    Limits, Model, cases, evaluate, seeded_inputs, supported_operators, to_onnx_order, zoo,
};

/// Both must agree to a part in 5,000 of the largest value.
#[track_caller]
pub(crate) fn assert_close(ours: &[f32], truth: &[f32], what: &str) {
    assert_eq!(ours.len(), truth.len(), "{what}");
    let scale = truth.iter().fold(0.0, |largest, it| it.abs().max(largest));
    for (index, (a, b)) in ours.iter().zip(truth).enumerate() {
        assert!(
            (a - b).abs() <= 2e-4 * scale,
            "{what}[{index}]: {a} against {b}"
        );
    }
}

/// An output as the host would finish it.
pub(crate) fn host_output(graph: &Graph, port: &Port, tensors: &[Vec<f32>]) -> Vec<f32> {
    let logits = to_onnx_order(
        &tensors[port.tensor.index()],
        graph.shape(port.tensor),
        port.order,
    );
    let Some(axes) = &port.softmax_axes else {
        return logits;
    };
    let extent: usize = port.dims[axes.clone()].iter().product();
    let stride: usize = port.dims[axes.end..].iter().product();
    let share = |at: usize| {
        let first = at - at / stride % extent * stride;
        logits[at].exp()
            / (0..extent)
                .map(|k| logits[first + k * stride].exp())
                .sum::<f32>()
    };
    (0..logits.len()).map(share).collect()
}

pub(crate) fn check(model: &Model) {
    let graph = model.import(&Limits::default()).unwrap();
    crate::invariants::check(&graph);
    let inputs = seeded_inputs(&graph, 1);
    let tensors = evaluate(&graph, &inputs);
    let in_onnx_order = |(port, values): (&Port, &Vec<f32>)| {
        to_onnx_order(values, graph.shape(port.tensor), port.order)
    };
    let inputs = Vec::from_iter(graph.inputs.iter().zip(&inputs).map(in_onnx_order));
    let truth = Runtime::new(model, &graph).unwrap().run(&inputs).unwrap();

    for ((tensor, ours), truth) in graph.tensors.iter().zip(&tensors).zip(&truth.tensors) {
        assert_eq!(truth.is_some(), tensor.onnx_order.is_some());
        if let Some(truth) = truth {
            assert_close(ours, truth, &format!("{}: {}", model.name(), tensor.name));
        }
    }
    for (port, truth) in graph.outputs.iter().zip(&truth.outputs) {
        let what = format!("{}: output {}", model.name(), port.name);
        assert!(truth.iter().any(|&it| it != 0.0), "{what} proves nothing");
        assert_close(&host_output(&graph, port, &tensors), truth, &what);
    }
}

#[test]
fn every_operator_case_agrees() {
    cases::all().iter().for_each(check);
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
        // Field 4 of a node, with its length.
        let field = [&[0x22, operator.len() as u8], operator.as_bytes()].concat();
        let uses = |model: &Model| model.bytes().windows(field.len()).any(|it| it == field);
        assert!(cases.iter().any(uses), "{operator}");
    }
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
