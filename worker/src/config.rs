//! A worker's settings, and what it offers the farm with them.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use kiln_proto::ProjectName;
use kiln_proto::v1::Capabilities;

use crate::error::{Error, Result};
use crate::folders::create_private;
use crate::runner::engine_versions;
use crate::toolchain;
use crate::tools::{ToolSettings, Toolbox};
use crate::{datasets, kinds};

#[derive(Clone, Debug)]
pub struct Config {
    pub name: String,
    pub pool: Option<String>,
    pub queues: Vec<String>,
    pub slots: u32,
    pub memory: ByteSize,
    pub labels: BTreeMap<String, String>,
    pub tools: ToolSettings,
    /// No other worker will come, so this one takes every kind of job, and fails those that it
    /// lacks something for.
    pub embedded: bool,
    /// Folders that jobs may read, by name.
    pub datasets: BTreeMap<String, PathBuf>,
    /// Holds scratch folders and the input cache. Workers on one machine may share it.
    pub work_dir: PathBuf,
    pub cache_size: ByteSize,
    /// The most that it may hold in `work_dir`. Without it, whatever the disk takes.
    pub work_size: Option<ByteSize>,
    /// How long running jobs get to finish at shutdown, before they are handed back.
    pub grace: Duration,
}

impl Config {
    /// What a worker with these settings offers on this machine.
    pub async fn capabilities(&self) -> Result<Capabilities> {
        self.offer(&self.toolbox().await?)
    }

    pub(crate) async fn toolbox(&self) -> Result<Toolbox> {
        Toolbox::discover(&self.tools).await
    }

    pub(crate) fn unusable_work_dir(&self, error: io::Error) -> Error {
        let problem = format_args!("cannot be the work_dir: {error}");
        Error::unusable(&self.work_dir, problem)
    }

    pub(crate) fn offer(&self, toolbox: &Toolbox) -> Result<Capabilities> {
        let mut engines = engine_versions();
        if !self.embedded {
            // A container may have nowhere else to write.
            let scratch = std::path::absolute(self.work_dir.join("scratch"))
                .and_then(|scratch| create_private(&scratch).map(|()| scratch))
                .map_err(|error| self.unusable_work_dir(error))?;
            for (kind, lack) in kinds::unavailable(toolbox, &scratch) {
                tracing::warn!("taking no {kind} jobs: {lack}");
                engines.remove(kind);
            }
        }
        let mut labels = self.labels.clone();
        labels.extend(datasets::labels(&self.datasets)?);
        labels.extend(toolchain::label(toolbox).map(|value| (toolchain::LABEL.to_owned(), value)));
        let capabilities = Capabilities {
            queues: self.queues.clone(),
            slots: self.slots,
            memory_bytes: self.memory.0,
            labels,
            engines,
            tools: toolbox.versions(),
            // The farm narrows it to the token's project, or to the one that the client names.
            project: ProjectName::ALL.into(),
            version: kiln_proto::version::CURRENT.into(),
        };
        capabilities.validate()?;
        Ok(capabilities)
    }
}
