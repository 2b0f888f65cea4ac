//! Checking the outcomes that workers send. A faulty one fails its own attempt, and never the
//! batch that it came in.

use std::sync::Arc;

use kiln_proto::trace::Span;
use kiln_proto::v1::{Completion, Failure, FailureClass, FanOut, JobResult, Outcome};
use kiln_proto::{AttemptId, Invalid, JobId, ProjectName};

use super::insert::{NextStep, distinct_digests};
use super::settle::{AttemptEnd, Fence};
use super::transitions::JobEnd;
use super::{Queue, RegisteredWorker, Step};
use crate::{Error, Result};

impl Queue {
    /// Commits the outcomes, and returns the attempts that no longer held their jobs.
    pub(crate) async fn complete(
        &self,
        worker: &Arc<RegisteredWorker>,
        completions: Vec<Completion>,
    ) -> Result<Vec<AttemptId>> {
        let mut endings = Vec::with_capacity(completions.len());
        for completion in completions {
            let attempt = AttemptId::parse(completion.attempt.as_ref())?;
            if completion.released {
                endings.push((attempt, AttemptEnd::Released));
                continue;
            }
            let outcome = completion
                .outcome
                .ok_or_else(|| Invalid::missing("outcome"))?;
            let ending = match self.check(attempt.job, outcome).await {
                Err(Error::Invalid(fault)) => AttemptEnd::failed(FailureClass::BadInput, fault),
                Err(Error::Precondition(fault)) => AttemptEnd::failed(FailureClass::Storage, fault),
                other => other?,
            };
            endings.push((attempt, ending));
        }
        self.settle(Fence::Worker(worker.clone()), endings).await
    }

    async fn check(&self, job: JobId, outcome: Outcome) -> Result<AttemptEnd> {
        for measurement in outcome
            .result
            .iter()
            .flat_map(|result| &result.measurements)
        {
            let checked = measurement.validate();
            checked.map_err(|error| error.within("measurements"))?;
        }
        let blobs = outcome.result.as_ref().map(JobResult::blobs).transpose()?;
        if let Some(blobs) = blobs.filter(|blobs| !blobs.is_empty()) {
            let project = self.project_to_check(job).await?;
            let absent = self.artifacts.unrecorded(&project, &blobs).await?;
            if let Some(blob) = absent.iter().next() {
                let fault = format!("the result's blob {} was never stored", blob.digest);
                return Err(Error::Precondition(fault));
            }
        }
        Ok(match (outcome.failure, outcome.fan_out) {
            (Some(failure), _) => AttemptEnd::Failed(
                Failure::new(failure.class(), &failure.message),
                outcome.result,
            ),
            (None, Some(fan_out)) => AttemptEnd::FannedOut(self.check_fan_out(job, fan_out).await?),
            (None, None) => {
                AttemptEnd::Final(JobEnd::Succeeded(outcome.result.unwrap_or_default()))
            }
        })
    }

    /// The fence will refuse the outcome of a job that is gone, whatever its check says.
    async fn project_to_check(&self, job: JobId) -> Result<ProjectName> {
        Ok(self.project_of(job).await?.unwrap_or_default())
    }

    async fn check_fan_out(&self, job: JobId, fan_out: FanOut) -> Result<NextStep> {
        let (count, limit) = (fan_out.children.len(), self.limits.max_children);
        if count > limit {
            let problem =
                format!("has {count} children, over the coordinator's max_children of {limit}");
            return Err(Invalid::new("the job", problem).into());
        }
        let continuation = fan_out
            .continuation
            .ok_or_else(|| Invalid::missing("continuation"))?;
        continuation.validate()?;
        let children = self.admit(fan_out.children, &Span::remote(&fan_out.traceparent))?;
        let project = self.project_to_check(job).await?;
        self.require_inputs(&project, children.iter().flat_map(|child| &child.inputs))
            .await?;
        let inputs = continuation.inputs()?;
        self.require_inputs(&project, inputs.iter()).await?;
        let encoded = self.encode_spec(&continuation)?;
        Ok(NextStep {
            children,
            blobs: distinct_digests(&inputs),
            step: Step::new(continuation.kind_name()?, &encoded),
            continuation: encoded,
        })
    }
}
