//! The ONNX Runtime back end: the real library, loaded at run time, with its CPU provider.

use std::fmt::Display;
use std::path::Path;

use half::f16;
use kiln_pim_machine::samples::Sample;
use kiln_pim_model::Model;
use ort::environment::Environment;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{SessionInputValue, SessionOutputs};
use ort::value::{DynValue, PrimitiveTensorElementType, Tensor};
use tract_onnx::pb::tensor_proto::DataType;

use super::{Array, Session, Signature};
use crate::{Error, Result};

pub(crate) struct Runtime {
    environment: Environment,
    version: String,
}

struct Loaded {
    session: ort::session::Session,
    samples: Vec<Vec<SessionInputValue<'static>>>,
}

fn failed(error: impl Display) -> Error {
    Error::BadInput(format!("ONNX Runtime cannot run the model: {error}"))
}

impl Runtime {
    pub(crate) fn open(library: &Path) -> Result<Self> {
        let unusable = |error: &dyn Display| {
            Error::Engine(format!(
                "the tool onnxruntime is not libonnxruntime 1.17 or later: {error}"
            ))
        };
        let builder = ort::init_from(library).map_err(|error| unusable(&error))?;
        let environment = builder.with_telemetry(false).build();
        Ok(Self {
            environment: environment.map_err(|error| unusable(&error))?,
            version: version_of(library).map_err(|error| unusable(&error))?,
        })
    }

    pub(crate) fn version(&self) -> (String, String) {
        ("onnxruntime".into(), self.version.clone())
    }

    pub(crate) fn load(
        &self,
        model: &Model,
        threads: u32,
        optimise: bool,
    ) -> Result<Box<dyn Session>> {
        let builder = ort::session::Session::builder(&self.environment).map_err(failed)?;
        let mut builder = builder
            .with_intra_threads(threads as usize)
            .map_err(failed)?;
        if !optimise {
            builder = builder
                .with_optimization_level(GraphOptimizationLevel::Disable)
                .map_err(failed)?;
        }
        // Only a path leads it to external data.
        let session = match model.folder() {
            Some(_) => builder.commit_from_file(model.name()),
            None => builder.commit_from_memory(model.bytes()),
        };
        Ok(Box::new(Loaded {
            session: session.map_err(failed)?,
            samples: Vec::new(),
        }))
    }
}

/// The `ort` crate reads it, but does not pass it on.
#[allow(unsafe_code)]
fn version_of(library: &Path) -> Result<String, libloading::Error> {
    // SAFETY: `ort` has loaded this library, keeps it so, and has made the same two calls.
    unsafe {
        let library = libloading::Library::new(library)?;
        let base: unsafe extern "C" fn() -> *const ort::sys::OrtApiBase =
            *library.get("OrtGetApiBase")?;
        let version = std::ffi::CStr::from_ptr(((*base()).GetVersionString)());
        Ok(version.to_string_lossy().into_owned())
    }
}

fn tensor(shape: &[usize], element: DataType, values: &[f32]) -> ort::Result<DynValue> {
    fn of<T>(shape: &[usize], values: &[f32], cast: fn(f32) -> T) -> ort::Result<DynValue>
    where
        T: PrimitiveTensorElementType + Clone + std::fmt::Debug + 'static,
    {
        let values: Vec<T> = values.iter().copied().map(cast).collect();
        Ok(Tensor::from_array((shape.to_vec(), values))?.into_dyn())
    }
    match element {
        DataType::Float16 => of(shape, values, f16::from_f32),
        DataType::Double => of(shape, values, f64::from),
        DataType::Int8 => of(shape, values, |value| value as i8),
        DataType::Uint8 => of(shape, values, |value| value as u8),
        DataType::Int32 => of(shape, values, |value| value as i32),
        DataType::Int64 => of(shape, values, |value| value as i64),
        DataType::Bool => of(shape, values, |value| value != 0.0),
        _ => of(shape, values, |value| value),
    }
}

fn array(output: &DynValue) -> Option<Array> {
    fn of<T: PrimitiveTensorElementType + Copy>(
        output: &DynValue,
        cast: fn(T) -> f32,
    ) -> Option<Array> {
        let (shape, values) = output.try_extract_tensor::<T>().ok()?;
        Some(Array {
            shape: shape.iter().map(|&dim| dim as usize).collect(),
            values: values.iter().copied().map(cast).collect(),
        })
    }
    of(output, |value: f32| value)
        .or_else(|| of(output, f16::to_f32))
        .or_else(|| of(output, |value: f64| value as f32))
        .or_else(|| of::<i8>(output, f32::from))
        .or_else(|| of::<u8>(output, f32::from))
        .or_else(|| of(output, |value: i32| value as f32))
        .or_else(|| of(output, |value: i64| value as f32))
        .or_else(|| of::<bool>(output, f32::from))
}

impl Loaded {
    fn infer(&mut self, sample: usize) -> Result<SessionOutputs<'_>> {
        self.session
            .run(self.samples[sample].as_slice())
            .map_err(failed)
    }
}

impl Session for Loaded {
    fn feed(&mut self, signature: &Signature, samples: &[Sample]) -> Result<()> {
        let convert = |sample: &Sample| {
            let ports = signature.inputs.iter().zip(&signature.elements);
            let tensors = ports.zip(sample).map(|((port, &element), values)| {
                tensor(&port.shape, element, values).map(SessionInputValue::from)
            });
            tensors.collect::<ort::Result<_>>().map_err(failed)
        };
        self.samples = samples.iter().map(convert).collect::<Result<_>>()?;
        Ok(())
    }

    fn run(&mut self, sample: usize) -> Result<()> {
        self.infer(sample).map(drop)
    }

    fn outputs(&mut self, sample: usize) -> Result<Vec<Array>> {
        let outputs = self.infer(sample)?;
        let arrays = outputs.iter().map(|(name, output)| {
            array(&output)
                .ok_or_else(|| failed(format!("output `{name}` is not a tensor of numbers")))
        });
        arrays.collect()
    }
}
