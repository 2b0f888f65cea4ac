//! Kiln's coordinator: the queue, the artifact store and access control, served over gRPC.
//!
//! All state is in Postgres and the object store, so any number of coordinators can serve at once
//! and any of them can die. [`Coordinator`] is the service layer; `grpc` only translates.

/// The text of the named files in `server/sql`, one after the other.
macro_rules! sql {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/", $name, ".sql"))),+)
    };
}

mod access;
mod artifacts;
mod columns;
mod coordinator;
mod database;
mod error;
mod grpc;
mod queue;
mod readiness;
mod retention;
mod store;
mod tls;
mod tokens;
mod versions;

pub use coordinator::{Config, Coordinator, Limits};
pub use database::Database;
pub use error::{Error, Result};
pub use retention::Policy;
pub use store::{BucketConfig, Credentials, Location, StoreConfig, StoreFault};
pub use tls::Identity;
pub use tokens::{Caller, Tokens};
