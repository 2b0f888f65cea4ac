//! Commands that run in this process, and the results of jobs.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use kiln::library::{Call, Given, KeptResult};
use kiln_cli::follow::Display;
use kiln_cli::json;
use kiln_pim_model::{Limits, Model, Size};
use kiln_proto::v1::WatchJobResponse;
use pyo3::prelude::*;

use crate::errors::{Error, Result};
use crate::operation::Operation;

#[derive(FromPyObject)]
pub(crate) enum OptionValue {
    Switch(bool),
    Values(Vec<OsString>),
}

pub(crate) fn options(given: Vec<(String, OptionValue)>) -> Vec<(String, Given)> {
    let convert = |(name, value)| match value {
        OptionValue::Switch(value) => (name, Given::Switch(value)),
        OptionValue::Values(values) => (name, Given::Values(values)),
    };
    given.into_iter().map(convert).collect()
}

#[pyclass(frozen, module = "kiln._native")]
pub(crate) struct Command(pub Call);

#[pymethods]
impl Command {
    /// `content` is a job file's, in JSON.
    #[new]
    fn new(
        command: Vec<String>,
        arguments: Vec<OsString>,
        given: Vec<(String, OptionValue)>,
        content: Option<&str>,
    ) -> Result<Self> {
        Ok(Self(Call {
            command,
            arguments,
            options: options(given),
            content: content
                .map(serde_json::from_str)
                .transpose()
                .map_err(Error::bad_input)?,
        }))
    }

    fn simulate(&self) -> Operation {
        let call = self.0.clone();
        Operation::computing(move |caller| Ok(call.simulate(|| caller.go_on())?.to_string()))
    }

    fn run_bundle(&self) -> Operation {
        let call = self.0.clone();
        Operation::computing(move |caller| Ok(call.run_bundle(&mut || caller.go_on())?))
    }

    fn run_job(&self, folder: PathBuf, progress: bool) -> Operation {
        let call = self.0.clone();
        Operation::computing(move |caller| {
            let cancelled = caller.cancelled.clone();
            let display = progress.then(Mutex::<Display>::default);
            let watcher = move |update: &WatchJobResponse| {
                if cancelled.is_cancelled() {
                    return ControlFlow::Break(());
                }
                if let Some(display) = &display {
                    (display.lock().unwrap_or_else(PoisonError::into_inner)).update(update);
                }
                ControlFlow::Continue(())
            };
            Ok(Kept(
                call.run_in_process(&folder, Box::new(watcher))?.into(),
            ))
        })
    }
}

/// An ended job, with its files.
#[pyclass(frozen, module = "kiln._native")]
pub(crate) struct Kept(pub Arc<KeptResult>);

#[pymethods]
impl Kept {
    #[getter]
    fn job(&self) -> String {
        json::job(&self.0.job).to_string()
    }

    #[getter]
    fn folder(&self) -> PathBuf {
        self.0.folder.clone()
    }

    fn save(&self, out: PathBuf) -> Operation {
        let kept = self.0.clone();
        Operation::waiting(async move |_| Ok(kept.save(&out)?))
    }
}

/// The name of each input of an ONNX file, and its sizes, of which the open ones are None.
#[pyfunction]
pub(crate) fn model_inputs(path: PathBuf) -> Operation {
    Operation::waiting(async move |_| {
        // The job applies the limits that it was given.
        let limits = Limits {
            model_bytes: u64::MAX,
            nodes: u64::MAX,
            ..Limits::default()
        };
        let inputs = Model::open(&path, &limits).and_then(|model| model.inputs(&limits));
        let fixed = |size: &Size| match *size {
            Size::Fixed(size) => Some(size),
            Size::Open(_) => None,
        };
        let inputs = inputs.map_err(Error::bad_input)?.into_iter();
        Ok(Vec::from_iter(inputs.map(|it| {
            (it.name, Vec::from_iter(it.dims.iter().map(fixed)))
        })))
    })
}
