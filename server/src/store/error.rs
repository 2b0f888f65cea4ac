//! Why the store failed, in words that are safe to pass on. An S3 error's body can repeat the
//! request's credentials, so only its code and message are kept.

use std::error::Error;
use std::{io, iter};

use object_store::client::HttpError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the object store is full: {0}; make room in it, for example with `kiln gc`")]
    Full(String),
    #[error("the object store cannot be reached: {0}; check that it runs, and s3_endpoint")]
    Unreachable(String),
    #[error("the object store refuses the coordinator: {0}; check its credentials and permissions")]
    Denied(String),
    #[error("the object store has no such bucket; create it, or correct the setting `store`")]
    NoBucket,
    #[error(
        "the object store lacks this farm's marker, so it is not mounted or not the farm's store; \
         if the files are really lost, {advice}"
    )]
    Unmarked { advice: &'static str },
    /// The parts that an uploader named are not the ones that the store has.
    #[error("the object store rejects the upload's parts: {0}")]
    BadParts(String),
    #[error("the object store failed: {0}")]
    Other(String),
}

/// The text of the first XML element with this name.
fn element<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{name}>"))?;
    Some(rest.split_once('<')?.0)
}

pub(crate) fn is_missing_object(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. })
        && element(&error.to_string(), "Code") != Some("NoSuchBucket")
}

impl StoreError {
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        let chain = || iter::successors(Some(error), |&error| error.source());
        let cause = chain().last().unwrap_or(error).to_string();
        if let Some(code) = element(&cause, "Code") {
            return Self::of_s3(code, element(&cause, "Message").unwrap_or_default());
        }
        if chain().any(|error| error.is::<HttpError>()) {
            return Self::Unreachable(cause);
        }
        // Whatever else answered may have sent a whole page.
        let cause = format!(
            "{:.200}",
            cause
                .lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches([':', ' '])
        );
        let system = chain().find_map(|error| error.downcast_ref::<io::Error>());
        match (system.map(io::Error::kind), error.downcast_ref()) {
            (Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded), _) => {
                Self::Full(cause)
            }
            (Some(io::ErrorKind::PermissionDenied), _)
            | (_, Some(object_store::Error::PermissionDenied { .. })) => Self::Denied(cause),
            _ => Self::Other(cause),
        }
    }

    fn of_s3(code: &str, message: &str) -> Self {
        let cause = format!("{} ({code})", message.trim_end_matches('.'));
        match code {
            "NoSuchBucket" => Self::NoBucket,
            "AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" => {
                Self::Denied(cause)
            }
            "InvalidPart" | "InvalidPartOrder" | "EntityTooSmall" => Self::BadParts(cause),
            _ if code.ends_with("StorageFull") || code.ends_with("QuotaExceeded") => {
                Self::Full(cause)
            }
            _ => Self::Other(cause),
        }
    }
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        Self::of(&error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store_error(source: impl Into<Box<dyn Error + Send + Sync>>) -> StoreError {
        let source = source.into();
        object_store::Error::Generic { store: "", source }.into()
    }

    #[test]
    fn a_full_disk_is_named() {
        let full = store_error(std::fs::write("/dev/full", "x").unwrap_err());
        assert!(matches!(full, StoreError::Full(_)), "{full}");
    }

    #[test]
    fn only_the_code_and_message_of_an_s3_error_are_kept() {
        let body = "<Error><Code>SignatureDoesNotMatch</Code><Message>No match.</Message>\
                    <CanonicalRequest>x-amz-security-token:hush</CanonicalRequest></Error>";
        let text = store_error(body).to_string();
        assert!(text.contains("No match (SignatureDoesNotMatch)"), "{text}");
        assert!(!text.contains("hush"), "{text}");
    }
}
