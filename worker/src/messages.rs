//! What a worker and its child process say to each other: protobuf messages, each after its
//! length as four big-endian bytes, on a socket that is the child's stdin.

use std::collections::BTreeMap;

use kiln_proto::v1::{Assignment, Blob, Failure, Job, LogLine, Outcome, Parts, Progress};
use prost::Message;
use prost::bytes::Bytes;

use crate::tools::Toolbox;

/// The hidden subcommand with which the worker's own binary must call [`crate::child::main`].
pub const SUBCOMMAND: &str = "run-attempt";
/// After that, it makes the process a benchmark's engine.
pub(crate) const ENGINE: &str = "engine";

/// What the child is told first.
#[derive(Clone, Message)]
pub(crate) struct Task {
    #[prost(message, required, tag = "1")]
    pub assignment: Assignment,
    /// Each dataset's folder.
    #[prost(btree_map = "string, string", tag = "10")]
    pub datasets: BTreeMap<String, String>,
    #[prost(uint64, tag = "11")]
    pub memory_limit: u64,
    /// For a continuation.
    #[prost(message, repeated, tag = "2")]
    pub children: Vec<Job>,
    #[prost(message, required, tag = "3")]
    pub toolbox: Toolbox,
}

/// One thing that the child has to say. The outcome comes last.
#[derive(Clone, Message)]
pub(crate) struct Event {
    #[prost(message, optional, tag = "1")]
    pub line: Option<LogLine>,
    #[prost(message, optional, tag = "2")]
    pub progress: Option<Progress>,
    #[prost(message, optional, tag = "3")]
    pub outcome: Option<Outcome>,
    #[prost(message, optional, tag = "4")]
    pub child_request: Option<ChildRequest>,
}

/// Something that the child needs from the farm. It waits for the [`Answer`].
#[derive(Clone, Message)]
pub(crate) struct ChildRequest {
    /// Into the folder of inputs, each under its digest.
    #[prost(message, repeated, tag = "1")]
    pub fetch: Vec<Blob>,
    /// The keys of parts to look for in the cache.
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub find: Vec<Bytes>,
    #[prost(message, optional, tag = "3")]
    pub keep: Option<Keep>,
}

/// An output to store now, and to cache as the result for these keys.
#[derive(Clone, Message)]
pub(crate) struct Keep {
    #[prost(string, tag = "1")]
    pub output: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub keys: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub(crate) struct Answer {
    /// What was found, or kept.
    #[prost(message, repeated, tag = "1")]
    pub parts: Vec<Parts>,
    #[prost(message, optional, tag = "2")]
    pub failure: Option<Failure>,
}

pub(crate) fn frame(message: &impl Message) -> Vec<u8> {
    let length = u32::try_from(message.encoded_len()).unwrap_or(u32::MAX);
    [&length.to_be_bytes()[..], &message.encode_to_vec()].concat()
}
