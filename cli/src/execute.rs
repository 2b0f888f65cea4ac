//! What every job command does: upload, submit, show progress, wait, download and sum up.

use std::path::PathBuf;

use bytesize::ByteSize;
use kiln_client::{Client, Error, Result};
use kiln_output::FAILED_RUN;
use kiln_proto::JobId;
use kiln_proto::trace::{Span, SpanKind};
use kiln_proto::v1::{FailureClass, Job, JobState};
use serde_json::json;

use crate::interrupts::Interrupts;
use crate::run::{Destination, Run};
use crate::terminal::{Output, note};
use crate::{follow, job_text, json};

impl Destination {
    async fn receive(self, client: &Client, job: &Job) -> Result<Vec<PathBuf>> {
        match self {
            Self::None => Ok(Vec::new()),
            Self::Folder(folder) => client.deliver(job, folder).await,
            Self::Files(names, places) => client.deliver_named(job, &names, places).await,
        }
    }
}

impl Run {
    pub async fn upload(mut self, client: &Client) -> Result<Self> {
        self.draft.upload(client).await?;
        Ok(self)
    }

    /// Submits a job whose inputs have been uploaded, and leaves the rest to the caller.
    pub async fn submit(self, client: &Client) -> Result<(JobId, Destination)> {
        Ok((client.submit(self.draft.request).await?, self.destination))
    }

    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        // A CI system names its own span so.
        let caller = Span::remote(&std::env::var("TRACEPARENT").unwrap_or_default());
        let kind = self.draft.request.required_spec()?.kind_name()?;
        let span = caller.child_as(SpanKind::Client, format!("kiln {kind}"));
        let outcome = self.run(&client.within(&span), output, &span).await;
        outcome.inspect_err(|error| span.fail(error))
    }

    async fn run(mut self, client: &Client, output: Output, span: &Span) -> Result<()> {
        let upload = self.draft.upload(client);
        let sent = span.child("upload").around(upload).await?;
        if sent > 0 {
            note(format_args!("uploaded {}", ByteSize(sent)));
        }
        // Listening starts before the submit, so that no Ctrl-C can leave a job behind.
        let mut interrupts = Interrupts::ctrl_c()?;
        let id = client.submit(self.draft.request).await?;
        span.set("kiln.job.id", id.to_string());
        if self.detach {
            if !matches!(self.destination, Destination::None) {
                note(format_args!(
                    "note: with --detach nothing is downloaded; when the job has ended, run `kiln get {id} --out DIR`"
                ));
            }
            return print_id(id, output);
        }
        note(format_args!("job {id}"));
        let job = follow_or_cancel(client, id, &mut interrupts).await?;
        let mut interrupts = interrupts.and_termination()?;
        let download = interrupts.during(self.destination.receive(client, &job));
        let files = span.child("download").around(download).await;
        let files = files.map_err(|error| still_stored(error, &job))?;
        note_if_set_aside(&job, &files);
        let wording = self.wording.filter(|_| job.state() == JobState::Succeeded);
        match wording.and_then(|words| words(&job)) {
            Some(text) => output.print(|| json::delivery(&job, &files), || text),
            None => conclude(&job, &files, output),
        }
    }
}

/// Says that a download which failed on this side needs no second run.
fn still_stored(error: Error, job: &Job) -> Error {
    let id = &job.id;
    let advise =
        |cause| format!("{cause}. The result is kept; fetch it with `kiln get {id} --out DIR`");
    match (error, verdict(job)) {
        (error, Err(failure)) => {
            note(format_args!("warning: {}", advise(error.to_string())));
            failure
        }
        (Error::BadInput(cause), _) => Error::BadInput(advise(cause)),
        (Error::Unreachable(cause), _) => Error::Unreachable(advise(cause)),
        (Error::Failed(cause), _) => Error::Failed(advise(cause)),
        (other, _) => other,
    }
}

pub(crate) fn note_if_set_aside(job: &Job, files: &[PathBuf]) {
    let mut folders = files.iter().flat_map(|file| file.ancestors().skip(1));
    if job.state() != JobState::Succeeded
        && let Some(aside) = folders.find(|folder| folder.ends_with(FAILED_RUN))
    {
        note(format_args!(
            "note: the earlier result is left as it was, and this run's files are in {}",
            aside.display()
        ));
    }
}

pub(crate) fn print_id(id: JobId, output: Output) -> Result<()> {
    output.print(|| json!({ "id": id.to_string() }), || id)
}

async fn follow_or_cancel(client: &Client, id: JobId, interrupts: &mut Interrupts) -> Result<Job> {
    tokio::select! {
        job = follow::until_ended(client, id) => job,
        _ = interrupts.next() => {
            note("cancelling; press Ctrl-C again to leave at once");
            interrupts.during(client.cancel(id)).await
        }
    }
}

/// Prints an ended job's result, and turns any end but success into the command's error.
pub(crate) fn conclude(job: &Job, files: &[PathBuf], output: Output) -> Result<()> {
    if job.cached {
        // A run would have logged these as it went.
        let warnings = job.result.iter().flat_map(|result| &result.warnings);
        warnings.for_each(|warning| note(format_args!("warning: {warning}")));
    }
    output.print(
        || json::delivery(job, files),
        || job_text::delivery(job, files),
    )?;
    verdict(job)
}

pub(crate) fn verdict(job: &Job) -> Result<()> {
    match (job.state(), &job.failure) {
        (JobState::Succeeded, _) => Ok(()),
        (_, Some(failure)) if failure.class() == FailureClass::BadInput => {
            Err(Error::BadInput(failure.message.clone()))
        }
        (_, Some(failure)) => Err(Error::Failed(failure.message.clone())),
        (_, None) => Err(Error::Failed(format!("job {} was cancelled", job.id))),
    }
}
