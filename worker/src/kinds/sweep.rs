//! The `sweep` runner. Each step makes a `pipeline` job of each point of a round, until the last
//! makes a table of their outcomes. Without a budget there is one round.

mod point;
mod space;

use std::collections::BTreeMap;
use std::fs;

use kiln_pim_sweep::{Point, Run, Space, Table, next_designs};
use kiln_proto::Invalid;
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::kinds::sweep::Summary;
use kiln_proto::v1::{Blob, Failure, FailureClass, JobRequest, LogLevel, SweepSpec};
use serde::{Deserialize, Serialize};

use super::pipeline;
use crate::context::Context;
use crate::failures::disk;
use crate::runner::{Done, Runner, Step};

const HISTORY_FILE: &str = "earlier.json";

/// What a step passes to the next.
#[derive(Default, Deserialize, Serialize)]
struct History {
    runs: Vec<(Point, Run)>,
    /// The digest and size of each job's page.
    pages: BTreeMap<String, (String, u64)>,
    /// Those of the children that the step started.
    started: Vec<Point>,
}

impl Runner for SweepSpec {
    const ENGINE_VERSION: &'static str = kiln_pim::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let (space, warnings) = space::of(self, context)?;
        let mut history = History::read(self, &space, context)?;
        if context.assignment.step == 0 {
            check_models(self, &space, context)?;
            warnings
                .iter()
                .for_each(|it| context.log(LogLevel::Warning, it.clone()));
        }
        history.started = space.points(&next_designs(&space, &history.runs));
        match history.started.is_empty() {
            true => tabulate(&space, history, warnings, context),
            false => fan_out(self, &space, &history, context),
        }
    }
}

impl History {
    /// With the outcomes of the round that has just ended.
    fn read(spec: &SweepSpec, space: &Space, context: &Context) -> Result<Self, Failure> {
        if context.assignment.step == 0 {
            return match spec.earlier {
                Some(_) => {
                    Err(Invalid::new("earlier", "is set by the job itself; leave it out").into())
                }
                None => Ok(Self::default()),
            };
        }
        let mismatch = || {
            let problem =
                "the sweep's jobs do not match its points; give every worker the same version";
            Failure::new(FailureClass::Deterministic, problem)
        };
        let mut history = match &spec.earlier {
            Some(file) => {
                let path = context
                    .inputs()
                    .join(PipelineFile::Network.locate(Some(file))?.path);
                serde_json::from_slice(&fs::read(path).map_err(disk)?).map_err(|_| mismatch())?
            }
            None => Self {
                started: space.points(&next_designs(space, &[])),
                ..Self::default()
            },
        };
        if history.started.len() != context.children.len() {
            return Err(mismatch());
        }
        for (&point, child) in history.started.iter().zip(&context.children) {
            history.runs.push((point, point::run(child, space, point)));
            let mut files = child.result.iter().flat_map(|result| &result.files);
            let page = files
                .find(|file| file.name == kiln_pim::REPORT_PAGE)
                .and_then(|file| file.blob.clone());
            history
                .pages
                .extend(page.map(|blob| (child.id.clone(), (blob.sha256, blob.size))));
        }
        Ok(history)
    }
}

/// A fault in a model or its samples would refuse all its points, so it is one error instead.
fn check_models(spec: &SweepSpec, space: &Space, context: &Context) -> Result<(), Failure> {
    for (index, model) in spec.models.iter().enumerate() {
        context.progress("read models", index as u64, spec.models.len() as u64);
        let inputs = context.inputs().join(SweepSpec::model_folder(index));
        let job = model.pipeline.clone().unwrap_or_default();
        pipeline::check_inputs(&job, &space.base, inputs, context).map_err(|failure| {
            let problem = format!("model {}: {}", model.name, failure.message);
            Failure::new(failure.class(), problem)
        })?;
    }
    Ok(())
}

fn fan_out(
    spec: &SweepSpec,
    space: &Space,
    history: &History,
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let mut parent = context.assignment.request.clone().unwrap_or_default();
    parent.spec = None;
    let child = |&point: &Point| JobRequest {
        spec: Some(point::spec(spec, space, point).into()),
        name: format!(
            "point {}: {:.50}",
            space.number(point),
            spec.models[point.model].name
        ),
        ..parent.clone()
    };
    let mut next = spec.clone();
    // The first round follows from the spec alone.
    if !history.runs.is_empty() {
        let bytes = serde_json::to_vec(history).map_err(|error| disk(error.into()))?;
        fs::write(context.outputs().join(HISTORY_FILE), bytes).map_err(disk)?;
        next.earlier = context.pass_on(HISTORY_FILE)?;
    }
    Ok(Step::fan_out(
        history.started.iter().map(child).collect(),
        next,
    ))
}

/// `warnings` are those that the first step logged.
fn tabulate(
    space: &Space,
    history: History,
    mut warnings: Vec<String>,
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let table = Table::new(space, history.runs);
    for warning in table.warnings() {
        context.log(LogLevel::Warning, warning.clone());
        warnings.push(warning);
    }
    table.write(&context.outputs(), &warnings).map_err(disk)?;
    let page = |(job, path): (&str, String)| {
        let (sha256, size) = history.pages.get(job)?.clone();
        Some((Blob { sha256, size }, context.outputs().join(path)))
    };
    let (blobs, paths): (Vec<_>, Vec<_>) = table.reports().filter_map(page).unzip();
    for (fetched, path) in context.fetch(&blobs)?.into_iter().zip(paths) {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(disk)?;
        fs::write(path, fs::read(fetched).map_err(disk)?).map_err(disk)?;
    }
    let counts = table.summary();
    Ok(Step::Done(Done {
        summary: Some(Summary {
            points: counts.points,
            compiled: counts.compiled,
            refused: counts.refused,
            failed: counts.failed,
            cache_hits: counts.cache_hits,
            on_front: counts.on_front,
            generated_meshes: counts.generated_meshes,
            space_points: Some(counts.space_points),
            chips: Some(counts.chips),
            suitable_chips: Some(counts.suitable_chips),
            smallest_chip: counts.smallest_chip,
        }),
        warnings,
        failure: table
            .failure()
            .map(|problem| Failure::new(FailureClass::Deterministic, problem)),
        ..Done::default()
    }))
}
