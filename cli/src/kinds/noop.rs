//! The `[noop]` table of a job file. The kind has no subcommand.

use bytesize::ByteSize;
use kiln_client::{Inputs, Result};
use kiln_proto::v1::{FailureClass, NoopChildren, NoopSpec};
use serde::Deserialize;

use crate::command::{Command, Subcommand};
use crate::draft::{Draft, JobFileContext};
use crate::values::{Parsed, bytes, wire_duration};

impl Command for NoopSpec {
    const SUBCOMMAND: Option<Subcommand> = None;

    type Table = Noop;

    fn draft(table: Noop, _: &JobFileContext) -> Result<Draft> {
        Ok(Draft::new("", table.into_spec(), Inputs::default()))
    }

    fn empty_table() -> Option<Noop> {
        Some(Noop::default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Noop {
    log: Vec<String>,
    allocate: Option<Parsed<ByteSize>>,
    sleep: Option<Parsed<humantime::Duration>>,
    sleep_in_subprocess: bool,
    output: String,
    fail: Option<Parsed<FailureClass>>,
    fail_attempts: u32,
    children: Vec<Children>,
    cacheable: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Children {
    count: u32,
    #[serde(default)]
    estimated_cost: f64,
    #[serde(default)]
    spec: Noop,
}

impl Noop {
    fn into_spec(self) -> NoopSpec {
        let children = self.children.into_iter().map(|group| NoopChildren {
            count: group.count,
            spec: Some(group.spec.into_spec()),
            estimated_cost: group.estimated_cost,
        });
        NoopSpec {
            log: self.log,
            allocate_bytes: bytes(self.allocate).unwrap_or(0),
            sleep: wire_duration(self.sleep),
            sleep_in_subprocess: self.sleep_in_subprocess,
            output: self.output,
            fail: self.fail.map_or(0, |class| class.0.into()),
            fail_attempts: self.fail_attempts,
            children: children.collect(),
            cacheable: self.cacheable,
        }
    }
}
