//! The job files that `kiln submit` reads.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use kiln_client::{Error, Result};
use kiln_proto::v1::{JobRequest, Requirements, RetryPolicy};
use kiln_proto::{JobKind, each_kind};
use serde::de::MapAccess;
use serde::{Deserialize, Deserializer};

use crate::command::Command;
use crate::config_file;
use crate::draft::{Draft, JobFileContext};
use crate::extra_keys::{self, ExtraKeys};
use crate::values::{Parsed, bytes, wire_duration};

type Duration = Option<Parsed<humantime::Duration>>;

struct JobFile {
    keys: Keys,
    tables: Tables,
}

/// Those that are the same for every kind.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    name: Option<String>,
    queue: String,
    priority: i32,
    labels: BTreeMap<String, String>,
    idempotency_key: String,
    requirements: Needs,
    timeout: Duration,
    retry: Retry,
    no_cache: bool,
    estimated_cost: f64,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Needs {
    slots: Option<std::num::NonZeroU32>,
    memory: Option<Parsed<ByteSize>>,
    labels: BTreeMap<String, String>,
    tools: Vec<String>,
    exclusive: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Retry {
    max_attempts: Option<std::num::NonZeroU32>,
    backoff: Duration,
}

/// The kinds' tables that a file has. Making a draft reads the job's files, so it waits until the
/// kind is known to be the only one.
#[derive(Default)]
struct Tables(Vec<MakeDraft>);

type MakeDraft = Box<dyn FnOnce(&JobFileContext) -> Result<Draft>>;

impl Tables {
    fn add<K: Command>(&mut self, table: Option<K::Table>) {
        let make: fn(_, &JobFileContext) -> _ = K::draft;
        if let Some(table) = table.or_else(K::empty_table) {
            self.0.push(Box::new(move |file| make(table, file)));
        }
    }
}

impl ExtraKeys for Tables {
    fn names() -> Vec<&'static str> {
        let names = each_kind!(K => K::IN_JOB_FILES.then_some(K::NAME));
        names.into_iter().flatten().collect()
    }

    fn read<'de, A: MapAccess<'de>>(&mut self, name: &str, file: &mut A) -> Result<(), A::Error> {
        let _ = each_kind!(K => if name == K::NAME {
            self.add::<K>(file.next_value()?);
        });
        Ok(())
    }
}

impl<'de> Deserialize<'de> for JobFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tables = Tables::default();
        let keys = extra_keys::deserialize(deserializer, &mut tables)?;
        Ok(Self { keys, tables })
    }
}

pub(crate) fn read(context: &JobFileContext) -> Result<Draft> {
    let format = config_file::format_of(context.path)?;
    draft(config_file::read(context.path, format)?, context)
}

/// Reads a job that is a part of a larger file.
pub(crate) fn from_value(content: serde_json::Value, context: &JobFileContext) -> Result<Draft> {
    let file = config_file::typed(content).map_err(|problem| Error::file(context.path, problem))?;
    draft(file, context)
}

fn draft(JobFile { keys: file, tables }: JobFile, context: &JobFileContext) -> Result<Draft> {
    let path = context.path;
    let Ok([make_draft]) = <[_; 1]>::try_from(tables.0) else {
        let mut known = Tables::names();
        let last = known.pop().unwrap_or_default();
        let problem = format!(
            "it must have exactly one job kind: `{}` or `{last}`",
            known.join("`, `")
        );
        return Err(Error::file(path, problem));
    };
    let draft = make_draft(context)?;
    let request = JobRequest {
        spec: draft.request.spec,
        name: file.name.unwrap_or(draft.request.name),
        queue: file.queue,
        priority: file.priority,
        labels: file.labels,
        idempotency_key: file.idempotency_key,
        requirements: Some(Requirements {
            slots: file.requirements.slots.map_or(0, u32::from),
            memory_bytes: bytes(file.requirements.memory).unwrap_or(0),
            labels: file.requirements.labels,
            tools: file.requirements.tools,
            exclusive: file.requirements.exclusive,
        }),
        timeout: wire_duration(file.timeout),
        retry: Some(RetryPolicy {
            max_attempts: file.retry.max_attempts.map_or(0, u32::from),
            backoff: wire_duration(file.retry.backoff),
        }),
        no_cache: file.no_cache,
        estimated_cost: file.estimated_cost,
    };
    let request = request
        .normalized()
        .map_err(|error| Error::file(path, error))?;
    Ok(Draft { request, ..draft })
}
