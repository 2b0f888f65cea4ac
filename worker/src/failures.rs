//! The failures of a job that are the worker's or the store's, whatever its kind.

use std::io;
use std::path::Path;

use kiln_client::Error;
use kiln_proto::v1::{Failure, FailureClass};

use crate::folders::OUTPUTS;

/// Why a file among the outputs in `scratch` was not stored.
pub(crate) fn unstored(error: Error, scratch: &Path) -> Failure {
    match error {
        // Another attempt would make the file as large again.
        Error::Refused(refusal) if refusal.code() == tonic::Code::OutOfRange => {
            let folder = format!("{}/", scratch.join(OUTPUTS).display());
            let problem = format!("the result's {}", refusal.message().replace(&folder, ""));
            Failure::new(FailureClass::BadInput, problem)
        }
        error => storage("store the result", error),
    }
}

pub(crate) fn storage(action: &str, error: impl std::fmt::Display) -> Failure {
    Failure::new(
        FailureClass::Storage,
        format!("the worker cannot {action}: {error}"),
    )
}

pub(crate) fn disk(error: io::Error) -> Failure {
    storage("use its disk", error)
}
