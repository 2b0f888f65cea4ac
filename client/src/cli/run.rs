//! What every job command does: upload, submit, show progress, wait, download and sum up.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_proto::trace::{Span, SpanKind};
use kiln_proto::v1::{FailureClass, Job, JobRequest, JobState};
use kiln_proto::{JobId, time};
use serde_json::{Value, json};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::terminal::{Output, note};
use super::{follow, json, text, values};
use crate::{Client, Error, Inputs, Result};

/// A job that is ready to send.
pub struct Draft {
    pub request: JobRequest,
    pub inputs: Inputs,
    /// Files that only some runs write, so that an earlier run's could be taken for this one's.
    pub occasional_files: &'static [&'static str],
}

impl Draft {
    /// A job that reads no files.
    pub fn new(request: JobRequest) -> Self {
        Self {
            request,
            inputs: Inputs::default(),
            occasional_files: &[],
        }
    }
}

// These override what a job file says.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Scheduling")]
pub struct Scheduling {
    /// Print the job's id and return without waiting
    #[arg(long)]
    pub detach: bool,
    /// Run even if the cache has the result
    #[arg(long)]
    no_cache: bool,
    /// A name to show in lists
    #[arg(long)]
    name: Option<String>,
    /// The queue to wait in [default: default]
    #[arg(long)]
    queue: Option<String>,
    /// Higher runs first [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// A label to find the job by; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    label: Vec<(String, String)>,
    /// Submitting again with this key gives the same job
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The limit for each attempt [default: 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<humantime::Duration>,
    /// Give up after this many failed attempts [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_attempts: Option<u32>,
    /// Worker slots to take up [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    require_slots: Option<u32>,
    /// Memory to reserve, which is also the job's limit
    #[arg(long, value_name = "SIZE")]
    require_memory: Option<ByteSize>,
    /// A label that the worker must have; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    require_label: Vec<(String, String)>,
    /// A tool that the worker must have; repeatable
    #[arg(long, value_name = "NAME")]
    require_tool: Vec<String>,
    /// Have the worker to itself [default: for benchmarks]
    #[arg(long)]
    exclusive: bool,
    /// Let other jobs run on the worker meanwhile
    #[arg(long, conflicts_with = "exclusive")]
    shared: bool,
}

impl Scheduling {
    fn apply(self, mut request: JobRequest) -> JobRequest {
        request.no_cache |= self.no_cache;
        request.name = self.name.unwrap_or(request.name);
        request.queue = self.queue.unwrap_or(request.queue);
        request.priority = self.priority.unwrap_or(request.priority);
        request.labels.extend(self.label);
        request.idempotency_key = self.idempotency_key.unwrap_or(request.idempotency_key);
        request.timeout = self
            .timeout
            .map(|limit| time::to_wire(limit.into()))
            .or(request.timeout);
        let retry = request.retry.get_or_insert_default();
        retry.max_attempts = self.max_attempts.unwrap_or(retry.max_attempts);
        let needs = request.requirements.get_or_insert_default();
        needs.slots = self.require_slots.unwrap_or(needs.slots);
        needs.memory_bytes = self
            .require_memory
            .map_or(needs.memory_bytes, |size| size.0);
        needs.labels.extend(self.require_label);
        needs.tools.extend(self.require_tool);
        if self.exclusive || self.shared {
            needs.exclusive = Some(self.exclusive);
        }
        request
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

/// Finds out before the work, and not after it, that its results have nowhere to go.
pub(super) fn check_writable(folder: &Path) -> Result<()> {
    let existing = folder
        .ancestors()
        .find(|path| path.exists())
        .unwrap_or(Path::new("."));
    if !existing.is_dir() {
        return Err(Error::file(existing, "this is a file; give --out a folder"));
    }
    let probe = tempfile::tempfile_in(existing);
    probe
        .map(drop)
        .map_err(|error| Error::file(folder, format_args!("cannot be written: {}", error.kind())))
}

/// Likewise for a single file, which will take the place of whatever is there.
fn check_place(path: &Path) -> Result<()> {
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") || path.exists() && !path.is_file() {
        return Err(Error::file(
            path,
            "this is a folder or a device; name a file",
        ));
    }
    if let Some(file) = path.ancestors().skip(1).find(|above| above.is_file()) {
        return Err(Error::file(
            file,
            "this is a file, so no output can go in it",
        ));
    }
    check_writable(path.parent().unwrap_or(path))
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
    output.print(|| json::delivery(job, files), || text::delivery(job, files))?;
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
