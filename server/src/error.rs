//! The coordinator's one error type, and the gRPC status of each case.

use std::sync::Arc;

use bytesize::ByteSize;
use kiln_proto::{Digest, Invalid};
use tonic::{Code, Status};

use crate::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there is no {0}")]
    NotFound(String),
    #[error("idempotency key {0:?} was used for a different job; choose a new key")]
    KeyReused(String),
    /// The request is well formed, but does not suit the state of things.
    #[error("{0}")]
    Precondition(String),
    #[error("the file is {size} ({} bytes), over the coordinator's max_blob of {limit}", size.0)]
    TooLarge { size: ByteSize, limit: ByteSize },
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Denied(String),
    /// A project's limit stands in the way, for now.
    #[error("{0}")]
    OverLimit(String),
    #[error("the identity provider {0}")]
    Provider(String),
    #[error(
        "stored blob {0} was lost or damaged; run the job or upload the file again to replace it"
    )]
    BlobLost(Digest),
    #[error("the database failed: {}", explain(.0))]
    Database(#[from] sqlx::Error),
    #[error("the database's schema {0}")]
    Schema(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the transfer broke off: {}", .0.message())]
    Transfer(Status),
    #[error("{0} just now; try again")]
    Raced(&'static str),
    #[error("the coordinator is shutting down")]
    ShuttingDown,
    #[error("{0}")]
    Internal(String),
    /// The error of a batch, as each of its callers gets it.
    #[error(transparent)]
    Shared(Arc<Error>),
}

impl Error {
    /// Endless copies, for the callers of a batch. It is logged here, once.
    pub(crate) fn copies(self) -> impl Iterator<Item = Self> {
        tracing::error!("{self}");
        std::iter::repeat(Arc::new(self)).map(Self::Shared)
    }

    /// Unless it is the caller's own fault.
    pub(crate) fn log(&self) {
        if matches!(
            self,
            Self::Database(_) | Self::Store(_) | Self::Provider(_) | Self::Internal(_)
        ) {
            tracing::error!("{self}");
        }
    }

    fn code(&self) -> Code {
        match self {
            Self::Shared(error) => error.code(),
            Self::Invalid(_) => Code::InvalidArgument,
            Self::NotFound(_) => Code::NotFound,
            Self::KeyReused(_) => Code::AlreadyExists,
            Self::Precondition(_) => Code::FailedPrecondition,
            Self::TooLarge { .. } => Code::OutOfRange,
            Self::Unauthenticated(_) => Code::Unauthenticated,
            Self::Denied(_) => Code::PermissionDenied,
            Self::BlobLost(_) => Code::DataLoss,
            Self::Store(StoreError::Full(_)) | Self::OverLimit(_) => Code::ResourceExhausted,
            Self::Database(error) if is_bug(error) => Code::Internal,
            Self::Schema(_) | Self::Internal(_) => Code::Internal,
            Self::Database(_)
            | Self::Store(_)
            | Self::Transfer(_)
            | Self::Provider(_)
            | Self::Raced(_)
            | Self::ShuttingDown => Code::Unavailable,
        }
    }
}

pub(crate) fn invalid_page_token() -> Error {
    let problem = "must be the next_page_token of an earlier page";
    Invalid::new("page_token", problem).into()
}

/// What went wrong with the database, and any fix that is known.
pub fn explain(error: &sqlx::Error) -> String {
    let Some(error) = error.as_database_error() else {
        return error.to_string();
    };
    let advice = match error.code().as_deref() {
        Some("3D000") => "; create it, as with `createdb`",
        Some("42501") => {
            "; have an administrator run GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO the user of database_url"
        }
        Some("53100") => "; free some space on its disk",
        Some("25006") => "; point database_url at a primary that takes writes",
        _ => "",
    };
    // Its own display adds a line number of Postgres's source.
    format!("{}{advice}", error.message())
}

/// Whether the statement itself is at fault, so that trying again cannot help.
fn is_bug(error: &sqlx::Error) -> bool {
    match error {
        // The SQLSTATE classes for bad data, broken constraints and bad statements.
        sqlx::Error::Database(error) => error
            .code()
            .is_some_and(|code| matches!(code.get(..2), Some("22" | "23" | "42"))),
        sqlx::Error::ColumnDecode { .. } | sqlx::Error::ColumnNotFound(_) => true,
        _ => false,
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::Internal(format!("a stored message cannot be read: {error}"))
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        error.log();
        Self::new(error.code(), error.to_string())
    }
}
