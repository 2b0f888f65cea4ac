//! Kiln's coordinator: the queue, the artifact store and access control, served over gRPC, REST
//! and a dashboard.
//!
//! All state is in Postgres and the object store, so any number of coordinators can serve at once
//! and any of them can die. `services` does the work; `grpc`, `rest` and `dashboard` only translate
//! requests for it, and [`Coordinator`] serves them all on one port.

/// The text of the named files in `server/sql`, one after the other.
macro_rules! sql {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/", $name, ".sql"))),+)
    };
}

mod access;
mod artifacts;
mod audit;
mod columns;
mod config;
mod coordinator;
mod dashboard;
mod database;
mod error;
mod fleet_stats;
#[cfg(test)]
mod fuzz;
mod grpc;
mod metrics;
mod observe;
mod oidc;
mod projects;
mod queue;
mod readiness;
mod responses;
mod rest;
mod retention;
mod services;
mod store;
mod tls;
mod tokens;
mod versions;
mod web;

pub use access::Caller;
pub use config::{Config, ServerLimits};
pub use coordinator::Coordinator;
pub use database::Database;
pub use error::{Error, Result, explain};
pub use oidc::{GroupRole, OidcConfig};
pub use queue::{Step, shortfalls};
pub use retention::RetentionPolicy;
pub use store::{BucketConfig, Credentials, Location, StoreConfig, StoreError};
pub use tls::{Identity, install_crypto};
pub use tokens::{Tokens, new_secret};
