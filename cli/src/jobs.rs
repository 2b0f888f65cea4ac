//! `kiln jobs`: looking after jobs.

use kiln_proto::JobId;
use kiln_proto::v1::{Job, JobState, ListJobsRequest};

use crate::terminal::Output;
use crate::{execute, follow, job_text, json, values};
use kiln_client::{Client, Result};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List jobs, newest first
    List(Filter),
    /// Show a job's state, attempts and result, or why it waits
    Show(JobSelector),
    /// Print a job's log so far
    Logs(JobSelector),
    /// Follow a job to its end, and exit as it did. Ctrl-C leaves it running
    Watch(JobSelector),
    /// Cancel a job and its descendants
    Cancel(JobSelector),
    /// Submit a failed or cancelled job again, and print the new job's id
    Retry(JobSelector),
}

#[derive(Debug, clap::Args)]
pub struct JobSelector {
    /// The job's id
    pub job: JobId,
}

#[derive(Debug, clap::Args)]
pub struct Filter {
    /// Only waiting, queued, running, succeeded, failed or cancelled jobs
    #[arg(long)]
    state: Option<JobState>,
    /// Only jobs of this kind
    #[arg(long)]
    kind: Option<String>,
    /// Only jobs in this queue
    #[arg(long)]
    queue: Option<String>,
    /// Only jobs with this label; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    label: Vec<(String, String)>,
    /// Only jobs with these words in their name, labels, failure, kind or id
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// This job's children, in place of top-level jobs
    #[arg(long, value_name = "JOB")]
    parent: Option<JobId>,
    /// The most jobs to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Command {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        match self {
            Self::List(filter) => {
                let jobs = filter.list(client).await?;
                output.print(
                    || jobs.iter().map(json::job).collect(),
                    || job_text::job_list(&jobs),
                )
            }
            Self::Show(which) => {
                let job = client.job(which.job).await?;
                output.print(|| json::job(&job), || job_text::job_details(&job))
            }
            Self::Logs(which) => {
                let lines = client.log(which.job).await?;
                output.print(
                    || lines.iter().map(json::log_line).collect(),
                    || {
                        lines
                            .iter()
                            .map(|line| job_text::log_line(line) + "\n")
                            .collect::<String>()
                    },
                )
            }
            Self::Watch(which) => {
                execute::conclude(&follow::until_ended(client, which.job).await?, &[], output)
            }
            Self::Cancel(which) => {
                let job = client.cancel(which.job).await?;
                let outcome = || match job.state() {
                    JobState::Cancelled => format!("job {} is cancelled", job.id),
                    state => format!("job {} had already {state}", job.id),
                };
                output.print(|| json::job(&job), outcome)
            }
            Self::Retry(which) => execute::print_id(client.retry(which.job).await?, output),
        }
    }
}

impl Filter {
    pub async fn list(self, client: &Client) -> Result<Vec<Job>> {
        let request = ListJobsRequest {
            state: self.state.unwrap_or_default().into(),
            kind: self.kind.unwrap_or_default(),
            queue: self.queue.unwrap_or_default(),
            labels: self.label.into_iter().collect(),
            parent_id: self.parent.map(|id| id.to_string()).unwrap_or_default(),
            search: self.search.unwrap_or_default(),
            ..ListJobsRequest::default()
        };
        client.jobs(request, self.limit).await
    }
}
