//! The job files that `kiln submit` reads.

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use kiln_proto::time;
use kiln_proto::v1::{FailureClass, JobRequest, NoopChildren, NoopSpec, Requirements, RetryPolicy};
use serde::{Deserialize, Deserializer};

use crate::config_file;
use crate::formats::Formats;
use crate::gather::Gather;
use crate::gather::bench::GatherBench;
use crate::limits::LimitFlags;
use crate::model::ModelBench;
use crate::pipeline::Pipeline;
use crate::rollout::Rollout;
use crate::run::Draft;
use crate::sweep::file::Sweep;
use crate::tool::Tool;
use crate::values::Parsed;
use crate::{corpus, trace, tune};
use kiln_client::{Error, Inputs, Result};

type Duration = Option<Parsed<humantime::Duration>>;
type Size = Option<Parsed<ByteSize>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct JobFile {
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
    #[serde(deserialize_with = "present")]
    noop: Option<Noop>,
    gather: Option<Gather>,
    #[serde(deserialize_with = "present")]
    gather_bench: Option<GatherBench>,
    pipeline: Option<Pipeline>,
    model: Option<ModelBench>,
    rollout: Option<Rollout>,
    tool: Option<Tool>,
    sweep: Option<Sweep>,
    trace: Option<corpus::Source>,
    tune: Option<corpus::Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Needs {
    slots: Option<std::num::NonZeroU32>,
    memory: Size,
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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Noop {
    log: Vec<String>,
    allocate: Size,
    sleep: Duration,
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

/// In YAML, a key with nothing after it still chooses its kind.
fn present<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

/// Making a draft reads the job's files, so it waits until the kind is known to be the only one.
fn later<'a>(make: impl FnOnce() -> Result<Draft> + 'a) -> Box<dyn FnOnce() -> Result<Draft> + 'a> {
    Box::new(make)
}

/// `out` is where the results are to go.
pub fn read(
    path: &Path,
    out: Option<&Path>,
    formats: &Formats,
    limits: &LimitFlags,
) -> Result<Draft> {
    draft(
        config_file::read(path, config_file::format_of(path)?)?,
        path,
        out,
        formats,
        limits,
    )
}

/// Reads a job that is a part of the file at `path`.
pub fn from_value(
    content: serde_json::Value,
    path: &Path,
    formats: &Formats,
    limits: &LimitFlags,
) -> Result<Draft> {
    let file = config_file::typed(content).map_err(|problem| Error::file(path, problem))?;
    draft(file, path, None, formats, limits)
}

fn draft(
    mut file: JobFile,
    path: &Path,
    out: Option<&Path>,
    formats: &Formats,
    limits: &LimitFlags,
) -> Result<Draft> {
    file.fall_back_on(limits);
    let folder = path.parent().unwrap_or(Path::new(""));
    let kinds = [
        file.gather
            .map(|gather| later(|| gather.into_draft(folder, formats))),
        (file.gather_bench).map(|bench| later(|| bench.into_draft(folder))),
        (file.noop).map(|noop| later(|| Ok(Draft::new("", noop.into_spec(), Inputs::default())))),
        (file.pipeline).map(|pipeline| later(|| pipeline.into_draft(folder, formats))),
        file.sweep
            .map(|sweep| later(|| sweep.into_draft(path, formats, limits))),
        (file.model).map(|model| later(|| model.into_draft(folder, formats))),
        (file.rollout).map(|rollout| later(|| rollout.into_draft(folder))),
        (file.tool).map(|tool| later(|| tool.into_draft(folder, out))),
        (file.trace).map(|table| later(|| trace::draft_of_table(table, path))),
        (file.tune).map(|table| later(|| tune::draft_of_table(table, path))),
    ];
    let mut kinds = kinds.into_iter().flatten();
    let (Some(make_draft), None) = (kinds.next(), kinds.next()) else {
        let known = "`pipeline`, `sweep`, `trace`, `tune`, `gather`, `gather_bench`, `rollout`, `model`, `tool` or `noop`";
        let problem = format!("it must have exactly one job kind: {known}");
        return Err(Error::file(path, problem));
    };
    let draft = make_draft()?;
    let request = JobRequest {
        spec: draft.request.spec,
        name: file.name.unwrap_or(draft.request.name),
        queue: file.queue,
        priority: file.priority,
        labels: file.labels,
        idempotency_key: file.idempotency_key,
        requirements: Some(Requirements {
            slots: file.requirements.slots.map_or(0, u32::from),
            memory_bytes: bytes(file.requirements.memory),
            labels: file.requirements.labels,
            tools: file.requirements.tools,
            exclusive: file.requirements.exclusive,
        }),
        timeout: duration(file.timeout),
        retry: Some(RetryPolicy {
            max_attempts: file.retry.max_attempts.map_or(0, u32::from),
            backoff: duration(file.retry.backoff),
        }),
        no_cache: file.no_cache,
        estimated_cost: file.estimated_cost,
    };
    let request = request
        .normalized()
        .map_err(|error| Error::file(path, error))?;
    Ok(Draft { request, ..draft })
}

impl JobFile {
    fn fall_back_on(&mut self, limits: &LimitFlags) {
        if let Some(pipeline) = &mut self.pipeline {
            pipeline.limits.fall_back_on(limits);
        }
        if let Some(model) = &mut self.model {
            model.limits.fall_back_on(limits);
        }
        if let Some(gather) = &mut self.gather {
            gather.max_indices = gather.max_indices.or(limits.max_indices);
            gather.max_output = gather.max_output.or(limits.max_output);
        }
        for corpus in self.trace.iter_mut().chain(&mut self.tune) {
            corpus.max_modules = corpus.max_modules.or(limits.max_modules);
        }
    }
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
            allocate_bytes: bytes(self.allocate),
            sleep: duration(self.sleep),
            sleep_in_subprocess: self.sleep_in_subprocess,
            output: self.output,
            fail: self.fail.map_or(0, |class| class.0.into()),
            fail_attempts: self.fail_attempts,
            children: children.collect(),
            cacheable: self.cacheable,
        }
    }
}

fn duration(value: Duration) -> Option<prost_types::Duration> {
    value.map(|value| time::to_wire(value.0.into()))
}

fn bytes(value: Size) -> u64 {
    value.map_or(0, |value| value.0.as_u64())
}
