//! Calls to a farm. Jobs and log lines reach Python as the JSON that the commands print.

use std::path::PathBuf;
use std::sync::Arc;

use kiln::library;
use kiln_cli::json;
use kiln_proto::JobId;
use kiln_proto::v1::{Job, WatchJobResponse};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::commands::{self, Command, Kept, OptionValue};
use crate::errors::{Error, Result};
use crate::operation::Operation;
use crate::process::OfProcess;

#[pyclass(frozen, module = "kiln._native")]
pub(crate) struct Farm(OfProcess<Arc<library::Farm>>);

fn text(job: &Job) -> String {
    json::job(job).to_string()
}

fn parse(id: &str) -> Result<JobId> {
    id.parse().map_err(Error::bad_input)
}

impl Farm {
    fn farm(&self) -> Result<Arc<library::Farm>> {
        let problem = "a client does not survive a fork; make a new one in this process";
        self.0
            .get()
            .cloned()
            .ok_or_else(|| Error::bad_input(problem))
    }

    /// An operation on one job, with one result.
    fn about<T: for<'py> IntoPyObject<'py>>(
        &self,
        id: &str,
        work: impl AsyncFnOnce(&library::Farm, JobId) -> Result<T> + Send + 'static,
    ) -> Result<Operation> {
        let (farm, id) = (self.farm()?, parse(id)?);
        Ok(Operation::waiting(async move |_| work(&farm, id).await))
    }
}

#[pymethods]
impl Farm {
    #[staticmethod]
    fn connect(settings: Vec<(String, OptionValue)>, program: PathBuf) -> Operation {
        let settings = commands::options(settings);
        Operation::waiting(async move |_| {
            let farm = library::Farm::connect(settings, program).await?;
            Ok(Self(OfProcess::new(Arc::new(farm))))
        })
    }

    #[getter]
    fn address(&self) -> Result<String> {
        Ok(self.farm()?.client().address().to_owned())
    }

    fn close(&self) -> Operation {
        let farm = self.0.get().cloned();
        Operation::waiting(async move |_| {
            if let Some(farm) = farm {
                farm.close().await;
            }
            Ok(())
        })
    }

    fn submit(&self, command: &Command) -> Result<Operation> {
        let (farm, call) = (self.farm()?, command.0.clone());
        Ok(Operation::waiting(async move |_| {
            let id = farm.submit(&call).await?;
            Ok(text(&farm.client().job(id).await?))
        }))
    }

    /// Cancelling this cancels the job.
    fn run_job(&self, command: &Command, folder: PathBuf, progress: bool) -> Result<Operation> {
        let (farm, call) = (self.farm()?, command.0.clone());
        Ok(Operation::new(move |caller| {
            let kept = farm.run(&call, &folder, progress, caller.cancelled.cancelled());
            caller.give(Kept(caller.block_on(kept)?.into()));
            Ok(())
        }))
    }

    fn list(&self, command: &Command) -> Result<Operation> {
        let (farm, call) = (self.farm()?, command.0.clone());
        Ok(Operation::waiting(async move |_| {
            Ok(Vec::from_iter(farm.list(&call).await?.iter().map(text)))
        }))
    }

    fn job(&self, id: &str) -> Result<Operation> {
        self.about(id, async |farm, id| Ok(text(&farm.client().job(id).await?)))
    }

    fn wait(&self, id: &str, progress: bool) -> Result<Operation> {
        self.about(id, async move |farm, id| {
            Ok(text(&farm.wait(id, progress).await?))
        })
    }

    fn cancel(&self, id: &str) -> Result<Operation> {
        self.about(id, async |farm, id| {
            Ok(text(&farm.client().cancel(id).await?))
        })
    }

    fn logs(&self, id: &str) -> Result<Operation> {
        self.about(id, async |farm, id| {
            let lines = farm.client().log(id).await?;
            Ok(Value::from_iter(lines.iter().map(json::log_line)).to_string())
        })
    }

    fn download(&self, id: &str, out: PathBuf) -> Result<Operation> {
        self.about(id, async move |farm, id| {
            let job = farm.client().job(id).await?;
            if !job.state().has_ended() {
                let state = job.state();
                return Err(Error::bad_input(format!(
                    "job {id} is still {state}; wait for it first"
                )));
            }
            Ok((text(&job), farm.client().download_result(&job, &out).await?))
        })
    }

    fn watch(&self, id: &str) -> Result<Operation> {
        let (farm, id) = (self.farm()?, parse(id)?);
        Ok(Operation::streaming(async move |caller| {
            let give = |update: &WatchJobResponse| {
                let lines = Value::from_iter(update.lines.iter().map(json::log_line));
                let job = update.job.as_ref().map(json::job);
                caller.give(json!({ "job": job, "lines": lines }).to_string());
            };
            farm.client().watch(id).until_ended(give).await?;
            Ok(())
        }))
    }

    fn wait_each(&self, ids: Vec<String>) -> Result<Operation> {
        let (farm, ids) = (self.farm()?, ids.iter().map(|id| parse(id)));
        let ids = ids.collect::<Result<_>>()?;
        Ok(Operation::streaming(async move |caller| {
            Ok(farm
                .client()
                .wait_each(ids, |job| caller.give(text(&job)))
                .await?)
        }))
    }
}
