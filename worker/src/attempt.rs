//! One attempt at a job, from its inputs to its commit.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
use kiln_client::Client;
use kiln_proto::trace::{Span, SpanKind};
use kiln_proto::v1::{Assignment, Failure, FailureClass, JobRequest, Outcome};
use kiln_proto::{AttemptId, Input, Invalid};
use tracing::Instrument;

use crate::child_requests::RequestHandler;
use crate::commit::{Committer, Held};
use crate::disk::{Disk, Unfit};
use crate::failures::{storage, unstored};
use crate::folders::{INPUTS, OUTPUTS};
use crate::input_cache::InputCache;
use crate::leases::Lease;
use crate::link::Link;
use crate::messages::Task;
use crate::report::Reporter;
use crate::tools::Toolbox;
use crate::{kinds, result_files, supervise};

/// What all of a worker's attempts share.
pub(crate) struct AttemptRunner {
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

impl AttemptRunner {
    /// Runs the attempt and commits its outcome, or stops as soon as its lease is lost.
    pub(crate) async fn attempt(&self, assignment: Assignment, held: Held) {
        match self.run_traced(assignment, &held.lease).await {
            Some(Ok(outcome)) => self.committer.commit(held, outcome).await,
            Some(Err(Unfit)) => self.committer.hand_back(held),
            None => {}
        }
    }

    /// Tells the worker's log and the job's trace how the attempt goes. Nothing, if its lease is lost.
    async fn run_traced(
        &self,
        assignment: Assignment,
        lease: &Lease,
    ) -> Option<Result<Outcome, Unfit>> {
        let AttemptId { job, number } = lease.attempt;
        let span = Span::remote(&assignment.traceparent).child_as(SpanKind::Consumer, "attempt");
        let kind = (assignment.request.as_ref())
            .and_then(|request| request.spec.as_ref()?.kind_name().ok());
        span.set("kiln.job.id", job.to_string())
            .set("kiln.job.kind", kind.unwrap_or_default())
            .set("kiln.attempt", i64::from(number));
        let trace_id = Some(span.trace_id()).filter(|id| !id.is_empty());
        let in_log = tracing::error_span!("attempt", %job, attempt = number, trace_id);
        let work = async {
            tracing::info!("started");
            let mut outcome = tokio::select! {
                outcome = self.run_reporting(assignment, lease, &span) => outcome,
                why = lease.lost() => {
                    span.fail(why);
                    tracing::info!("stopped: {why}");
                    return None;
                }
            };
            match &mut outcome {
                Err(Unfit) => tracing::warn!("handed back: work_dir cannot be used"),
                Ok(Outcome {
                    failure: Some(failure),
                    ..
                }) => {
                    span.fail(&failure.message);
                    tracing::info!(class = %failure.class(), "failed: {}", failure.message);
                }
                Ok(Outcome {
                    fan_out: Some(fan_out),
                    ..
                }) => {
                    fan_out.traceparent = span.traceparent();
                    tracing::info!(children = fan_out.children.len(), "fanned out");
                }
                Ok(_) => tracing::info!("finished"),
            }
            Some(outcome)
        };
        work.instrument(in_log).await
    }

    async fn run_reporting(
        &self,
        assignment: Assignment,
        lease: &Lease,
        span: &Span,
    ) -> Result<Outcome, Unfit> {
        let attempt = lease.attempt;
        let reporter = Reporter::new(&self.link, lease, span);
        let limit = assignment
            .request
            .as_ref()
            .map(JobRequest::time_limit)
            .unwrap_or_default();
        let work = tokio::time::timeout(limit, self.run_in_scratch(attempt, assignment, &reporter));
        reporter.during(work).await.unwrap_or_else(|_| {
            let limit = humantime::format_duration(limit);
            let problem = format!("the job ran past its timeout of {limit}; raise --timeout");
            Ok(Failure::new(FailureClass::Timeout, problem).into())
        })
    }

    async fn run_in_scratch(
        &self,
        attempt: AttemptId,
        assignment: Assignment,
        reporter: &Reporter<'_>,
    ) -> Result<Outcome, Unfit> {
        let scratch = self.disk.for_attempt().await?;
        // The inner failure is that of the store, which says nothing about this disk.
        let run = async {
            let inputs = inputs_to_fetch(&assignment)?;
            let (path, project) = (scratch.path(), self.link.for_project_of(&assignment)?);
            let work = async {
                let outcome = self
                    .run(attempt, assignment, &project, &inputs, path, reporter)
                    .await?;
                Ok(self.store_result(outcome, &project, path, reporter).await)
            };
            self.disk.within_limit(&scratch, &inputs, work).await
        };
        let mut outcome = match run.await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(unstored)) => return Ok(unstored.into()),
            Err(failure) => failure.into(),
        };
        match &mut outcome.failure {
            Some(failure) => self.disk.review(failure, scratch).await?,
            None => self.disk.note_success(),
        }
        Ok(outcome)
    }

    async fn store_result(
        &self,
        mut outcome: Outcome,
        project: &Client,
        scratch: &Path,
        reporter: &Reporter<'_>,
    ) -> Result<Outcome, Failure> {
        if let Some(result) = &mut outcome.result {
            reporter.begin_stage("store the result");
            let stored = result_files::store(project, &scratch.join(OUTPUTS)).await;
            result.files = stored.map_err(|error| unstored(error, scratch))?;
            result.blobs().map_err(|invalid| invalid.within("result"))?;
        }
        Ok(outcome)
    }

    async fn run(
        &self,
        attempt: AttemptId,
        assignment: Assignment,
        project: &Client,
        inputs: &[Input],
        scratch: &Path,
        reporter: &Reporter<'_>,
    ) -> Result<Outcome, Failure> {
        reporter.begin_stage("fetch the inputs");
        for input in inputs {
            let path = scratch.join(INPUTS).join(&input.path);
            let fetched = self.inputs.fetch(project, input.blob, &path).await;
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
        let memory_limit = match request_of(&assignment)?.memory_bytes() {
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
        let handler = RequestHandler {
            link: &self.link,
            project,
            inputs: &self.inputs,
            scratch,
        };
        reporter.begin_stage("run");
        supervise::run(&task, &handler, reporter)
            .await
            .map_err(|error| {
                Failure::new(
                    FailureClass::Crash,
                    format!("cannot start the job: {error}"),
                )
            })
    }
}

fn request_of(assignment: &Assignment) -> Result<&JobRequest, Invalid> {
    (assignment.request.as_ref()).ok_or_else(|| Invalid::missing("request"))
}

fn inputs_to_fetch(assignment: &Assignment) -> Result<Vec<Input>, Invalid> {
    match kinds::fetches_own_inputs(assignment) {
        true => Ok(Vec::new()),
        false => request_of(assignment)?.required_spec()?.inputs(),
    }
}
