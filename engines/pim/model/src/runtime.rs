//! Evaluates the original ONNX file with tract, a runtime that shares no code with import.
//!
//! It is the truth against which the imported graph, and the quantised one, are compared.

mod front_end;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::{bail, ensure, format_err};
use tract_onnx::tract_hir::infer::Factoid;

use crate::Model;
use crate::graph::{Graph, View};
pub use front_end::parse;

/// tract could not load or run a model that import accepted.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{model}: the reference runtime, tract, cannot evaluate the model: {message}")]
pub struct RuntimeError {
    pub model: String,
    pub message: String,
}

/// A model that is ready to run. Threads may share it.
pub struct Runtime {
    name: String,
    plan: Arc<TypedRunnableModel>,
    inputs: Vec<(Vec<usize>, DatumType)>,
    /// For each of the graph's tensors, which result of the plan holds it and in what form.
    tensors: Vec<Option<(usize, View)>>,
    /// For each of the model's outputs, which result of the plan it is.
    outputs: Vec<usize>,
    has_log_softmax: bool,
}

/// What the original model computes for one sample.
#[derive(Clone, Debug)]
pub struct Reference {
    /// Indexed by [`TensorId`](crate::graph::TensorId), as the graph stores them. A tensor that
    /// has no counterpart in the file is `None`.
    pub tensors: Vec<Option<Vec<f32>>>,
    /// The model's own outputs.
    pub outputs: Vec<Vec<f32>>,
}

impl Runtime {
    /// `graph` must have been imported from `model`. Only its names and shapes are used.
    pub fn new(model: &Model, graph: &Graph) -> Result<Self, RuntimeError> {
        guarded(model.name(), || Self::load(model, graph))
    }

    /// Runs one sample, which has an array for each of the model's own inputs.
    pub fn run(&self, inputs: &[Vec<f32>]) -> Result<Reference, RuntimeError> {
        guarded(&self.name, || self.evaluate(inputs))
    }

    fn load(model: &Model, graph: &Graph) -> TractResult<Self> {
        let parsed = parse(model)?;
        let mut network = parsed.model;
        let has_log_softmax = network
            .nodes()
            .iter()
            .any(|node| node.op().name().contains("LogSoftmax"));
        let outlet = |name: &str| match parsed.outlets_by_name.get(name) {
            Some(outlet) => Ok(*outlet),
            None => Err(format_err!("it has no value called `{name}`")),
        };

        let mut inputs = Vec::new();
        let mut sources = Vec::new();
        for port in &graph.host.interface.inputs {
            let source = outlet(&port.name)?;
            let declared = network.outlet_fact(source)?.datum_type.concretize();
            let element = declared.unwrap_or(DatumType::F32);
            network.set_outlet_fact(source, InferenceFact::dt_shape(element, &port.shape))?;
            inputs.push((port.shape.clone(), element));
            sources.push(source);
        }
        network.set_input_outlets(&sources)?;

        let mut wanted = Vec::new();
        let mut positions = HashMap::new();
        let mut want = |name: &str| -> TractResult<usize> {
            let outlet = outlet(name)?;
            Ok(*positions.entry(outlet).or_insert_with(|| {
                wanted.push(outlet);
                wanted.len() - 1
            }))
        };
        let mut tensors = Vec::new();
        for tensor in &graph.tensors {
            tensors.push(match &tensor.in_onnx {
                Some(view) => Some((want(&tensor.name)?, view.clone())),
                None => None,
            });
        }
        let outputs = graph
            .host
            .interface
            .outputs
            .iter()
            .map(|port| want(&port.name));
        let outputs = outputs.collect::<TractResult<_>>()?;
        network.select_output_outlets(&wanted)?;
        // The optimiser gives up on some valid graphs, which still run as they are.
        let typed = network.into_typed()?;
        let network = typed.clone().into_optimized().unwrap_or(typed);
        Ok(Self {
            name: model.name().to_owned(),
            plan: network.into_runnable()?,
            inputs,
            tensors,
            outputs,
            has_log_softmax,
        })
    }

    fn evaluate(&self, inputs: &[Vec<f32>]) -> TractResult<Reference> {
        ensure!(
            inputs.len() == self.inputs.len(),
            "a sample needs one array for each input"
        );
        let mut feed = tvec![];
        for (values, (dims, element)) in inputs.iter().zip(&self.inputs) {
            let tensor = Tensor::from_shape(dims, values)?;
            feed.push(tensor.cast_to_dt(*element)?.into_owned().into_tvalue());
        }
        let results = self.plan.run(feed)?;
        let floats = |index: usize| -> TractResult<Vec<f32>> {
            let floats = results[index].cast_to::<f32>()?;
            let view = floats.to_plain_array_view::<f32>()?;
            Ok(view
                .as_slice()
                .map_or_else(|| view.iter().copied().collect(), <[f32]>::to_vec))
        };
        let underflows = |index| floats(index).is_ok_and(|it| it.contains(&f32::NEG_INFINITY));
        if self.has_log_softmax && (0..results.len()).any(underflows) {
            bail!("its LogSoftmax gives minus infinity for a class that is very unlikely");
        }
        let stored = |(index, view): &(usize, View)| {
            let (values, shape) = (floats(*index)?, &view.dims);
            if values.len() != view.elements() {
                let found = results[*index].shape();
                bail!("it gives the shape {found:?} to a tensor that import finds to be {shape:?}");
            }
            Ok(view.unread(&values))
        };
        let tensors = (self.tensors.iter()).map(|it| it.as_ref().map(stored).transpose());
        Ok(Reference {
            tensors: tensors.collect::<TractResult<_>>()?,
            outputs: self
                .outputs
                .iter()
                .map(|&it| floats(it))
                .collect::<TractResult<_>>()?,
        })
    }
}

/// Reports tract's failures as errors, including those for which it panics.
fn guarded<T>(model: &str, work: impl FnOnce() -> TractResult<T>) -> Result<T, RuntimeError> {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => "it crashed".to_owned(),
    };
    let model = model.to_owned();
    Err(RuntimeError { model, message })
}
