//! Kiln's Rust SDK.
//!
//! ```no_run
//! use kiln_client::Client;
//! use kiln_proto::v1::{JobRequest, NoopSpec};
//!
//! # async fn example(token: &str) -> kiln_client::Result<()> {
//! let client = Client::connect("http://127.0.0.1:7420", token).await?;
//! let spec = NoopSpec { output: "hello".into(), ..NoopSpec::default() };
//! let id = client.submit(JobRequest::new(spec)).await?;
//! let job = client.wait(id).await?;
//! client.download_result(&job, "out".as_ref()).await?;
//! # Ok(())
//! # }
//! ```

mod audit;
mod blobs;
mod bucket;
mod completions;
mod connection;
mod deadline;
mod delivery;
mod error;
mod fleet;
mod inputs;
mod jobs;
mod local_blob;
mod pools;
mod projects;
mod queues;
mod statistics;
mod watch;

pub use connection::{Client, Connector, Transport};
pub use deadline::CALL_TIMEOUT;
pub use delivery::outcome_of;
pub use error::{Error, Result};
pub use inputs::Inputs;
pub use local_blob::LocalBlob;
pub use watch::Watch;
