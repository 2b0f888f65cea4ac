//! Ways to make and read the results and failures of attempts.

use std::path::Path;

use crate::files::check_places;
use crate::v1::{Failure, FailureClass, FanOut, JobRequest, JobResult, JobSpec, Outcome};
use crate::{BlobRef, FileKind, Invalid, link_destination};

/// Longer messages are cut, since they are stored with every attempt.
const MAX_MESSAGE_BYTES: usize = 64 << 10;

impl Failure {
    pub fn new(class: FailureClass, message: impl ToString) -> Self {
        // Postgres cannot store NUL in text.
        let mut message = message.to_string().replace('\0', "\u{fffd}");
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self {
            class: class.into(),
            message,
        }
    }
}

impl From<Invalid> for Failure {
    fn from(error: Invalid) -> Self {
        Self::new(FailureClass::BadInput, error)
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }
}

impl From<JobResult> for Outcome {
    fn from(result: JobResult) -> Self {
        Self {
            result: Some(result),
            ..Self::default()
        }
    }
}

impl Outcome {
    /// `continuation` runs when the children have ended.
    pub fn fan_out(children: Vec<JobRequest>, continuation: impl Into<JobSpec>) -> Self {
        let fan_out = FanOut {
            children,
            continuation: Some(continuation.into()),
            ..FanOut::default()
        };
        Self {
            fan_out: Some(fan_out),
            ..Self::default()
        }
    }
}

impl JobResult {
    /// Also checks that the files stay inside any folder that they are written to.
    pub fn blobs(&self) -> Result<Vec<BlobRef>, Invalid> {
        check_places("files", self.files.iter().map(|file| Path::new(&file.name)))?;
        let mut blobs = Vec::new();
        for file in &self.files {
            match file.kind().map_err(|error| error.within("files"))? {
                FileKind::Regular { blob, .. } => blobs.push(blob),
                FileKind::Link(target)
                    if link_destination(file.name.as_ref(), target).is_none() =>
                {
                    let problem = format!("has the link {:?}, which leads outside them", file.name);
                    return Err(Invalid::new("files", problem));
                }
                FileKind::Link(_) | FileKind::EmptyFolder => {}
            }
        }
        Ok(blobs)
    }
}
