//! One attempt at a job, from its inputs to its commit.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use bytesize::ByteSize;
use kiln_client::{Error, LocalBlob};
use kiln_proto::v1::{Assignment, Failure, FailureClass, File, JobRequest, Outcome};
use kiln_proto::{AttemptId, Invalid};

use crate::commit::{Committer, Held};
use crate::disk::{Disk, Unfit};
use crate::errands::Errands;
use crate::folders::{INPUTS, OUTPUTS};
use crate::input_cache::InputCache;
use crate::leases::Lease;
use crate::link::Link;
use crate::messages::Task;
use crate::report::Reporter;
use crate::tools::Toolbox;
use crate::{kinds, supervise};

/// What all of a worker's attempts share.
pub struct Workshop {
    pub link: Arc<Link>,
    pub committer: Committer,
    pub disk: Arc<Disk>,
    pub inputs: InputCache,
    pub toolbox: Toolbox,
    /// Each dataset's folder.
    pub datasets: BTreeMap<String, String>,
    /// The limit of a job that asks for no memory.
    pub memory: ByteSize,
}

impl Workshop {
    /// Runs the attempt and commits its outcome, or stops as soon as its lease is lost.
    pub async fn attempt(&self, assignment: Assignment, held: Held) {
        let (lease, attempt) = (&held.lease, held.lease.attempt);
        let outcome = match kinds::instant_outcome(&assignment) {
            Some(outcome) => Ok(outcome),
            None => tokio::select! {
                // Boxed, so that jobs without a process do not pay for its size.
                outcome = Box::pin(self.run_reporting(assignment, lease)) => outcome,
                why = lease.lost() => return tracing::info!(%attempt, "stopped: {why}"),
            },
        };
        match outcome {
            Ok(outcome) => self.committer.commit(held, outcome).await,
            Err(Unfit) => {
                tracing::warn!(%attempt, "handed back: work_dir cannot be used");
                self.committer.hand_back(held);
            }
        }
    }

    async fn run_reporting(&self, assignment: Assignment, lease: &Lease) -> Result<Outcome, Unfit> {
        let attempt = lease.attempt;
        tracing::info!(%attempt, "started");
        let reporter = Reporter::new(&self.link, lease);
        let limit = assignment
            .request
            .as_ref()
            .map(JobRequest::time_limit)
            .unwrap_or_default();
        let work = tokio::time::timeout(limit, self.run_in_scratch(attempt, assignment, &reporter));
        let outcome = match reporter.during(work).await {
            Ok(outcome) => outcome?,
            Err(_) => {
                let limit = humantime::format_duration(limit);
                let problem = format!("the job ran past its timeout of {limit}; raise --timeout");
                Failure::new(FailureClass::Timeout, problem).into()
            }
        };
        match &outcome.failure {
            Some(failure) => {
                tracing::info!(%attempt, class = %failure.class(), "failed: {}", failure.message)
            }
            None => tracing::info!(%attempt, "finished"),
        }
        Ok(outcome)
    }

    async fn run_in_scratch(
        &self,
        attempt: AttemptId,
        assignment: Assignment,
        reporter: &Reporter<'_>,
    ) -> Result<Outcome, Unfit> {
        let scratch = self.disk.for_attempt().await?;
        let run = self
            .run(attempt, assignment, scratch.path(), reporter)
            .await;
        let mut outcome = run.unwrap_or_else(Outcome::from);
        if let Some(result) = &mut outcome.result {
            match self.store_outputs(&scratch.path().join(OUTPUTS)).await {
                Ok(files) => result.files = files,
                Err(error) => return Ok(storage("store the result", error).into()),
            }
        }
        match &mut outcome.failure {
            Some(failure) => self.disk.review(failure, scratch).await?,
            None => self.disk.note_success(),
        }
        Ok(outcome)
    }

    async fn run(
        &self,
        attempt: AttemptId,
        assignment: Assignment,
        scratch: &Path,
        reporter: &Reporter<'_>,
    ) -> Result<Outcome, Failure> {
        let request = assignment
            .request
            .as_ref()
            .ok_or_else(|| Invalid::missing("request"))?;
        let inputs = match kinds::fetches_for_itself(&assignment) {
            true => Vec::new(),
            false => request.required_spec()?.inputs()?,
        };
        for input in inputs {
            let path = scratch.join(INPUTS).join(&input.path);
            let fetched = self
                .inputs
                .fetch(&self.link.client, input.blob, &path)
                .await;
            fetched.map_err(|error| storage("fetch an input", error))?;
        }
        let children = match assignment.step {
            0 => Vec::new(),
            _ => self
                .link
                .children(attempt)
                .await
                .map_err(|error| storage("read the children", error))?,
        };
        let memory_limit = match request.memory_bytes() {
            0 => self.memory,
            bytes => ByteSize(bytes),
        };

        let task = Task {
            assignment,
            datasets: self.datasets.clone(),
            memory_limit: memory_limit.0,
            children,
            toolbox: self.toolbox.clone(),
        };
        let errands = Errands {
            link: &self.link,
            inputs: &self.inputs,
            scratch,
        };
        supervise::run(&task, &errands, reporter)
            .await
            .map_err(|error| {
                Failure::new(
                    FailureClass::Crash,
                    format!("cannot start the job: {error}"),
                )
            })
    }

    async fn store_outputs(&self, folder: &Path) -> Result<Vec<File>, Error> {
        let root = folder.to_owned();
        let listing = tokio::task::spawn_blocking(move || files_under(&root)).await;
        let files = listing.map_err(|error| Error::Failed(error.to_string()))??;
        self.link.client.upload(&files).await?;
        let describe = |file: &LocalBlob| File {
            name: file
                .path
                .strip_prefix(folder)
                .unwrap_or(&file.path)
                .to_string_lossy()
                .into_owned(),
            blob: Some(file.blob.into()),
        };
        Ok(files.iter().map(describe).collect())
    }
}

/// Regular files only, by name. A link is not followed, since it could lead anywhere.
fn files_under(folder: &Path) -> Result<Vec<LocalBlob>, Error> {
    let unreadable = |error: io::Error| Error::unreadable(folder, &error);
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        match entry.file_type().map_err(unreadable)? {
            kind if kind.is_dir() => files.extend(files_under(&entry.path())?),
            kind if kind.is_file() => files.push(LocalBlob::read(&entry.path())?),
            _ => {}
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

pub(crate) fn storage(action: &str, error: impl std::fmt::Display) -> Failure {
    Failure::new(
        FailureClass::Storage,
        format!("the worker cannot {action}: {error}"),
    )
}
