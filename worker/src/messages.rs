//! What a worker and its child process say to each other: protobuf messages, each after its
//! length as four big-endian bytes, on a socket that is the child's stdin.

use std::collections::BTreeMap;

use kiln_proto::v1::{Assignment, Job, LogLine, Outcome, Progress};
use prost::Message;

use crate::tools::Toolbox;

/// All that the child is told.
#[derive(Clone, Message)]
pub struct Task {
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
pub struct Event {
    #[prost(message, optional, tag = "1")]
    pub line: Option<LogLine>,
    #[prost(message, optional, tag = "2")]
    pub progress: Option<Progress>,
    #[prost(message, optional, tag = "3")]
    pub outcome: Option<Outcome>,
}

pub fn frame(message: &impl Message) -> Vec<u8> {
    let length = u32::try_from(message.encoded_len()).unwrap_or(u32::MAX);
    [&length.to_be_bytes()[..], &message.encode_to_vec()].concat()
}
