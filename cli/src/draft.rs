//! A job as flags or a file describe it, before it is scheduled.

use std::path::Path;

use kiln_client::Inputs;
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
