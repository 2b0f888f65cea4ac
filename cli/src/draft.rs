//! A job as flags or a file describe it, before it is scheduled.

use std::path::Path;

use bytesize::ByteSize;
use kiln_client::{Client, Inputs, Result};
use kiln_proto::v1::{JobRequest, JobSpec};

use crate::limits::LimitFlags;

/// A job that is ready to send.
pub(crate) struct Draft {
    pub request: JobRequest,
    pub inputs: Inputs,
}

impl Draft {
    pub(crate) fn new(name: &str, spec: impl Into<JobSpec>, inputs: Inputs) -> Self {
        let name = format!("{name:.64}").replace(char::is_control, " ");
        Self {
            request: JobRequest {
                name,
                ..JobRequest::new(spec)
            },
            inputs,
        }
    }

    /// Sends the inputs that the store lacks, and returns how many bytes that took.
    pub(crate) async fn upload(&mut self, client: &Client) -> Result<u64> {
        // The submit would say so too, but only after the upload.
        if !self.inputs.files().is_empty()
            && let Ok(status) = client.status().await
        {
            let spec = self.request.required_spec()?;
            spec.check_size(ByteSize(status.max_spec_bytes))?;
        }
        std::mem::take(&mut self.inputs).upload(client).await
    }
}

/// The file that a job comes from, and what the command that reads it was given.
pub(crate) struct JobFileContext<'a> {
    pub path: &'a Path,
    /// Where the results are to go.
    pub out: Option<&'a Path>,
    /// They hold unless the file sets its own.
    pub limits: &'a LimitFlags,
}

impl JobFileContext<'_> {
    /// Where the file's relative paths start.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}
