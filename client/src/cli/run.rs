//! What every job command does: upload, submit, show progress, wait, download and sum up.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_proto::JobId;
use kiln_proto::trace::{Span, SpanKind};
use kiln_proto::v1::{FailureClass, Job, JobRequest, JobSpec, JobState};
use serde_json::{Value, json};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::destination::{check_place, check_writable};
use super::scheduling::Scheduling;
use super::terminal::{Output, note};
use super::{follow, job_text, json};
use crate::{Client, Error, Inputs, Result};

/// A job that is ready to send.
pub struct Draft {
    pub request: JobRequest,
    pub inputs: Inputs,
    /// Files that only some runs write, so that an earlier run's could be taken for this one's.
    pub occasional_files: &'static [&'static str],
}

impl Draft {
    pub fn new(name: &str, spec: impl Into<JobSpec>, inputs: Inputs) -> Self {
        let name = format!("{name:.64}").replace(char::is_control, " ");
        Self {
            request: JobRequest {
                name,
                ..JobRequest::new(spec)
            },
            inputs,
            occasional_files: &[],
        }
    }
}

/// A job command that has passed every check that needs no service.
pub struct Run {
    draft: Draft,
    out: Option<PathBuf>,
    /// Files of the result, by name, that each go to a path of their own.
    places: Vec<(&'static str, PathBuf)>,
    /// Words the summary of a job that succeeds, in place of the usual text.
    wording: Option<fn(&Value) -> String>,
    pub detach: bool,
}

impl Run {
    pub fn new(mut draft: Draft, scheduling: Scheduling, out: Option<PathBuf>) -> Result<Self> {
        let detach = scheduling.detach;
        draft.request = scheduling.apply(draft.request).normalized()?;
        if let Some(folder) = out.as_ref().filter(|_| !detach) {
            check_writable(folder)?;
        }
        Ok(Self {
            draft,
            out,
            places: Vec::new(),
            wording: None,
            detach,
        })
    }

    pub(super) fn placing(self, places: Vec<(&'static str, PathBuf)>) -> Result<Self> {
        for (index, (_, path)) in places.iter().enumerate().filter(|_| !self.detach) {
            check_place(path)?;
            if places[..index].iter().any(|(_, other)| other == path) {
                return Err(Error::file(
                    path,
                    "two outputs go here; give each its own path",
                ));
            }
        }
        Ok(Self { places, ..self })
    }

    pub(super) fn printing(self, wording: fn(&Value) -> String) -> Self {
        let wording = Some(wording);
        Self { wording, ..self }
    }

    pub fn request(&self) -> &JobRequest {
        &self.draft.request
    }

    pub(super) fn request_mut(&mut self) -> &mut JobRequest {
        &mut self.draft.request
    }

    pub fn in_queue(mut self, queue: String) -> Self {
        self.draft.request.queue = queue;
        self
    }

    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        // A CI system names its own span so.
        let caller = Span::remote(&std::env::var("TRACEPARENT").unwrap_or_default());
        let kind = self.draft.request.required_spec()?.kind_name()?;
        let span = caller.child_as(SpanKind::Client, format!("kiln {kind}"));
        let outcome = self.run(&client.within(&span), output, &span).await;
        outcome.inspect_err(|error| span.fail(error))
    }

    async fn run(self, client: &Client, output: Output, span: &Span) -> Result<()> {
        // The submit would say so too, but only after the upload.
        if !self.draft.inputs.files().is_empty()
            && let Ok(status) = client.status().await
        {
            let spec = self.draft.request.required_spec()?;
            spec.check_size(ByteSize(status.max_spec_bytes))?;
        }
        let upload = self.draft.inputs.upload(client);
        let sent = span.child("upload").around(upload).await?;
        if sent > 0 {
            note(format_args!("uploaded {}", ByteSize(sent)));
        }
        // Listening starts before the submit, so that no Ctrl-C can leave a job behind.
        let mut interrupts = interrupts()?;
        let id = client.submit(self.draft.request).await?;
        span.set("kiln.job.id", id.to_string());
        if self.detach {
            return print_id(id, output);
        }
        note(format_args!("job {id}"));
        let job = follow_or_cancel(client, id, &mut interrupts).await?;
        let mut files = Vec::new();
        if let Some(folder) = &self.out {
            let download =
                unless_interrupted(&mut interrupts, client.download_result(&job, folder));
            let download = span.child("download").around(download);
            files = download.await.map_err(|error| still_stored(error, id))?;
            warn_of_leftovers(folder, self.draft.occasional_files, &files);
        }
        for (name, path) in self.places {
            let mut delivered = job.result.iter().flat_map(|result| &result.files);
            if let Some(file) = delivered.find(|file| file.name == name) {
                let download = client.download(file.checked_blob()?, &path);
                let download = unless_interrupted(&mut interrupts, download);
                let download = span.child("download").around(download);
                download.await.map_err(|error| still_stored(error, id))?;
                files.push(path);
            }
        }
        match self.wording.filter(|_| job.state() == JobState::Succeeded) {
            Some(words) => output.print(
                || json::delivery(&job, &files),
                || words(&json::summary(&job)),
            ),
            None => conclude(&job, &files, output),
        }
    }
}

/// Says that a download which failed on this side needs no second run.
fn still_stored(error: Error, id: JobId) -> Error {
    let advise =
        |cause| format!("{cause}. The result is kept; fetch it with `kiln get {id} --out DIR`");
    match error {
        Error::BadInput(cause) => Error::BadInput(advise(cause)),
        Error::Unreachable(cause) => Error::Unreachable(advise(cause)),
        other => other,
    }
}

fn warn_of_leftovers(folder: &Path, names: &[&str], written: &[PathBuf]) {
    for path in names.iter().map(|name| folder.join(name)) {
        if !written.is_empty() && !written.contains(&path) && path.exists() {
            note(format_args!(
                "warning: {} is left from an earlier run",
                path.display()
            ));
        }
    }
}

pub(super) fn print_id(id: JobId, output: Output) -> Result<()> {
    output.print(|| json!({ "id": id.to_string() }), || id)
}

fn interrupts() -> Result<Signal> {
    signal(SignalKind::interrupt())
        .map_err(|error| Error::Failed(format!("cannot catch Ctrl-C: {error}")))
}

async fn follow_or_cancel(client: &Client, id: JobId, interrupts: &mut Signal) -> Result<Job> {
    tokio::select! {
        job = follow::until_ended(client, id) => job,
        _ = interrupts.recv() => {
            note("cancelling; press Ctrl-C again to leave at once");
            unless_interrupted(interrupts, client.cancel(id)).await
        }
    }
}

async fn unless_interrupted<T>(
    interrupts: &mut Signal,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        done = step => done,
        _ = interrupts.recv() => Err(Error::Failed("interrupted".into())),
    }
}

/// Prints an ended job's result, and turns any end but success into the command's error.
pub(super) fn conclude(job: &Job, files: &[PathBuf], output: Output) -> Result<()> {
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

pub(super) fn verdict(job: &Job) -> Result<()> {
    match (job.state(), &job.failure) {
        (JobState::Succeeded, _) => Ok(()),
        (_, Some(failure)) if failure.class() == FailureClass::BadInput => {
            Err(Error::BadInput(failure.message.clone()))
        }
        (_, Some(failure)) => Err(Error::Failed(failure.message.clone())),
        (_, None) => Err(Error::Failed(format!("job {} was cancelled", job.id))),
    }
}
