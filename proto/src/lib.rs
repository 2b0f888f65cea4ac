//! The `kiln.v1` API: generated types, the typed values that their strings stand for, and the
//! rules that a request must meet.

pub mod benchmark;
mod comparison;
mod digest;
mod files;
mod host;
mod ids;
pub mod kinds;
mod measurement;
mod names;
mod pipeline_options;
mod progress;
mod project;
mod request;
mod results;
mod spec;
pub mod time;
pub mod trace;
mod validate;
pub mod version;

pub use comparison::Threshold;
pub use digest::{BlobRef, Digest, Hasher};
pub use files::{FileKind, link_between, link_destination};
pub use host::is_local_host;
pub use ids::{AttemptId, JobId, TokenId, WorkerId};
pub use measurement::Change;
pub use pipeline_options::{OptionValue, PIPELINE_OPTIONS, PipelineOption};
pub use project::{ProjectName, Roles};
pub use request::{DEFAULT_QUEUE, validate_pool_name, validate_queue_name};
pub use spec::{Input, JobKind, Spec};
pub use validate::Invalid;

/// Messages and services, generated from `proto/kiln/v1`.
#[allow(unused_qualifications, clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("kiln.v1");
}

/// The encoded `FileDescriptorSet`, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest gRPC message. A fan-out travels as one, so this is far above gRPC's usual 4 MiB.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// In one call about the parts of jobs.
pub const MAX_PART_KEYS: usize = 10_000;

/// How much of a blob travels in one message.
pub const CHUNK_BYTES: usize = 256 << 10;
