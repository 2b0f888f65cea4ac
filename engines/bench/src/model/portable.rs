//! The portable back end: tract, on one thread.

use std::sync::Arc;

use kiln_pim_machine::samples::Sample;
use kiln_pim_model::Model;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::format_err;

use super::{Array, Session, Signature};
use crate::{Error, Result};

struct Portable {
    plan: Arc<TypedRunnableModel>,
    samples: Vec<TVec<TValue>>,
}

pub(crate) fn version() -> (String, String) {
    ("tract".into(), env!("KILN_TRACT_VERSION").into())
}

fn failed(error: TractError) -> Error {
    Error::BadInput(format!(
        "tract cannot run the model: {error:#}; try --backend onnxruntime"
    ))
}

fn datum(element: DataType) -> TractResult<DatumType> {
    element.try_into()
}

pub(crate) fn load(
    model: &Model,
    signature: &Signature,
    optimise: bool,
) -> Result<Box<dyn Session>> {
    let plan = plan(model, signature, optimise).map_err(failed)?;
    let samples = Vec::new();
    Ok(Box::new(Portable { plan, samples }))
}

fn plan(
    model: &Model,
    signature: &Signature,
    optimise: bool,
) -> TractResult<Arc<TypedRunnableModel>> {
    let parsed = kiln_pim_model::runtime::parse(model)?;
    let mut network = parsed.model;
    let mut sources = Vec::new();
    for (port, &element) in signature.inputs.iter().zip(&signature.elements) {
        let source = parsed.outlets_by_name.get(&port.name);
        let source = *source.ok_or_else(|| format_err!("it has no input `{}`", port.name))?;
        network.set_outlet_fact(
            source,
            InferenceFact::dt_shape(datum(element)?, &port.shape),
        )?;
        sources.push(source);
    }
    network.set_input_outlets(&sources)?;
    match optimise {
        true => network.into_optimized()?.into_runnable(),
        false => network.into_typed()?.into_runnable(),
    }
}

impl Portable {
    fn infer(&self, sample: usize) -> Result<TVec<TValue>> {
        self.plan.run(self.samples[sample].clone()).map_err(failed)
    }
}

impl Session for Portable {
    fn feed(&mut self, signature: &Signature, samples: &[Sample]) -> Result<()> {
        let convert = |sample: &Sample| {
            let ports = signature.inputs.iter().zip(&signature.elements);
            let tensors = ports.zip(sample).map(|((port, &element), values)| {
                let floats = Tensor::from_shape(&port.shape, values)?;
                Ok(floats
                    .cast_to_dt(datum(element)?)?
                    .into_owned()
                    .into_tvalue())
            });
            tensors.collect::<TractResult<_>>().map_err(failed)
        };
        self.samples = samples.iter().map(convert).collect::<Result<_>>()?;
        Ok(())
    }

    fn run(&mut self, sample: usize) -> Result<()> {
        self.infer(sample).map(drop)
    }

    fn outputs(&mut self, sample: usize) -> Result<Vec<Array>> {
        let array = |output: &TValue| {
            let floats = output.cast_to::<f32>()?;
            Ok(Array {
                shape: output.shape().to_vec(),
                values: floats
                    .to_plain_array_view::<f32>()?
                    .iter()
                    .copied()
                    .collect(),
            })
        };
        let arrays: TractResult<_> = self.infer(sample)?.iter().map(array).collect();
        arrays.map_err(failed)
    }
}
