//! One attempt at a job, from its inputs to its commit.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use bytesize::ByteSize;
use kiln_client::{Error, LocalBlob};
use kiln_proto::v1::{Assignment, Failure, FailureClass, File, JobRequest, Outcome};
use kiln_proto::{AttemptId, Invalid};

use crate::commit::Committer;
use crate::folders::{INPUTS, OUTPUTS, ScratchSpace};
use crate::input_cache::InputCache;
use crate::leases::Lease;
use crate::link::Link;
use crate::messages::Task;
use crate::report::Reporter;
use crate::{kinds, supervise};

/// What all of a worker's attempts share.
pub struct Workshop {
    pub link: Arc<Link>,
    pub committer: Committer,
    pub scratch: ScratchSpace,
    pub inputs: InputCache,
    /// The limit of a job that asks for no memory.
    pub memory: ByteSize,
}

impl Workshop {
    /// Runs the attempt and commits its outcome, or stops as soon as its lease is lost.
    pub async fn attempt(&self, assignment: Assignment, lease: &Lease) {
        let attempt = lease.attempt;
        let outcome = match kinds::instant_outcome(&assignment) {
            Some(outcome) => outcome,
            None => tokio::select! {
                outcome = self.run_reporting(assignment, lease) => outcome,
                () = lease.lost() => {
                    return tracing::info!(%attempt, "stopped: the job was cancelled or its lease lost");
                }
            },
        };
        tokio::select! {
            () = self.committer.commit(attempt, outcome) => {}
            () = lease.lost() => {}
        }
    }

    async fn run_reporting(&self, assignment: Assignment, lease: &Lease) -> Outcome {
        let attempt = lease.attempt;
        tracing::info!(%attempt, "started");
        let reporter = Reporter::new(&self.link, lease);
        let limit = assignment
            .request
            .as_ref()
            .map(JobRequest::time_limit)
            .unwrap_or_default();
        let work = tokio::time::timeout(limit, self.run(attempt, assignment, &reporter));
        let outcome = match reporter.during(work).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(failure)) => failure.into(),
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
        outcome
    }

    async fn run(
        &self,
        attempt: AttemptId,
        assignment: Assignment,
        reporter: &Reporter<'_>,
    ) -> Result<Outcome, Failure> {
        let request = assignment
            .request
            .as_ref()
            .ok_or_else(|| Invalid::missing("request"))?;
        let scratch = self
            .scratch
            .for_attempt()
            .map_err(|error| storage("make a scratch folder", error))?;
        for input in request.required_spec().and_then(|spec| spec.inputs())? {
            let path = scratch.path().join(INPUTS).join(&input.path);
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
            children,
        };
        let mut outcome = supervise::run(&task, scratch.path(), memory_limit, reporter)
            .await
            .map_err(|error| {
                Failure::new(
                    FailureClass::Crash,
                    format!("cannot start the job: {error}"),
                )
            })?;
        if let Some(result) = &mut outcome.result {
            let stored = self.store_outputs(&scratch.path().join(OUTPUTS)).await;
            result.files = stored.map_err(|error| storage("store the result", error))?;
        }
        Ok(outcome)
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

fn storage(action: &str, error: impl std::fmt::Display) -> Failure {
    Failure::new(
        FailureClass::Storage,
        format!("the worker cannot {action}: {error}"),
    )
}
