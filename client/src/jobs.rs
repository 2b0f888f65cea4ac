//! Submitting jobs and looking after them.

use std::time::Duration;

use kiln_proto::JobId;
use kiln_proto::v1::*;
use tonic::{Response, Status};

use crate::deadline::no_answer;
use crate::{CALL_TIMEOUT, Client, Error, Result};

/// A cancel's work grows with its tree.
const CANCEL_LIMIT: Duration = Duration::from_secs(20);

impl Client {
    /// Returns once the job is durable. A job without an idempotency key gets a random one, so
    /// that the call can be repeated if its answer is lost.
    pub async fn submit(&self, mut request: JobRequest) -> Result<JobId> {
        if request.idempotency_key.is_empty() {
            request.idempotency_key = format!("submit-{}", JobId::generate());
        }
        let submission = self.submit_all(vec![request]).await?.pop();
        Ok(present(submission)?.job_id.parse()?)
    }

    /// Submits all the jobs or none. The call is repeated after a lost connection only if every
    /// job has an idempotency key, since the first may have arrived.
    pub async fn submit_all(&self, jobs: Vec<JobRequest>) -> Result<Vec<Submission>> {
        let repeatable = jobs.iter().all(|job| !job.idempotency_key.is_empty());
        let limit = CALL_TIMEOUT + Duration::from_millis(jobs.len() as u64);
        let request = SubmitJobsRequest { jobs };
        let response = if repeatable {
            let submit = || async {
                self.job_service()
                    .submit_jobs(self.traced(request.clone()))
                    .await
            };
            self.call_within(limit, submit).await.map_err(in_doubt)?
        } else {
            self.once(limit, self.job_service().submit_jobs(self.traced(request)))
                .await?
        };
        Ok(response.submissions)
    }

    /// Makes a submitting call that is not safe to repeat. With one try, it gets ample time.
    async fn once<T>(
        &self,
        usual_limit: Duration,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T> {
        let limit = usual_limit * 6;
        let answer = tokio::time::timeout(limit, call).await;
        self.reply(answer.unwrap_or_else(|_| Err(no_answer(limit))))
            .map_err(in_doubt)
    }

    pub async fn job(&self, id: JobId) -> Result<Job> {
        let request = || GetJobRequest {
            job_id: id.to_string(),
        };
        present(
            self.call_within(CALL_TIMEOUT, || async {
                self.job_service().get_job(request()).await
            })
            .await?
            .job,
        )
    }

    /// Up to `limit` jobs that match the filter, newest first.
    pub async fn jobs(&self, mut filter: ListJobsRequest, limit: usize) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        while jobs.len() < limit {
            filter.page_size = (limit - jobs.len()).min(1000) as u32;
            let page = self
                .call_within(CALL_TIMEOUT, || async {
                    self.job_service().list_jobs(filter.clone()).await
                })
                .await?;
            for mut job in page.jobs {
                if std::mem::take(&mut job.result_omitted) {
                    job.result = self.job(job.id.parse()?).await?.result;
                }
                jobs.push(job);
            }
            filter.page_token = page.next_page_token;
            if filter.page_token.is_empty() {
                break;
            }
        }
        Ok(jobs)
    }

    /// The job's log so far, over all its attempts.
    pub async fn log(&self, id: JobId) -> Result<Vec<LogLine>> {
        let mut lines: Vec<LogLine> = Vec::new();
        loop {
            let after = lines.last().and_then(|line| line.position);
            let request = || ReadLogRequest {
                job_id: id.to_string(),
                after,
            };
            let page = self
                .call_within(CALL_TIMEOUT, || async {
                    self.job_service().read_log(request()).await
                })
                .await?;
            if page.lines.is_empty() {
                return Ok(lines);
            }
            lines.extend(page.lines);
        }
    }

    /// Cancels a job with its descendants, and returns it as it ended.
    pub async fn cancel(&self, id: JobId) -> Result<Job> {
        let request = || CancelJobRequest {
            job_id: id.to_string(),
        };
        present(
            self.call_within(CANCEL_LIMIT, || async {
                self.job_service().cancel_job(request()).await
            })
            .await?
            .job,
        )
    }

    /// Submits a failed or cancelled job again, and returns the new job's id.
    pub async fn retry(&self, id: JobId) -> Result<JobId> {
        let request = RetryJobRequest {
            job_id: id.to_string(),
        };
        let response = self
            .once(
                CALL_TIMEOUT,
                self.job_service().retry_job(self.traced(request)),
            )
            .await?;
        Ok(response.job_id.parse()?)
    }
}

fn in_doubt(error: Error) -> Error {
    match error {
        Error::Unreachable(cause) => Error::Unreachable(format!(
            "{cause}. The submit may still have arrived; see `kiln jobs list`"
        )),
        other => other,
    }
}

fn present<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| Error::Failed("the coordinator's answer was empty".into()))
}
