//! The `sweep` runner. Its first step makes a `pipeline` job of each point, and its second makes
//! a table of their outcomes.

use std::fs;

use kiln_pim_machine::target::{Loaded, Target, TargetFile};
use kiln_pim_sweep::{
    Accuracy, Axes, Figures, Noc, Objective, Point, Run, Space, Table, Used, Verdict, read_base,
};
use kiln_proto::Invalid;
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::kinds::pipeline::summary::{Compiled, Summary as PointSummary};
use kiln_proto::kinds::sweep::Summary;
use kiln_proto::v1::{
    self, Failure, FailureClass, Job, JobRequest, JobState, LogLevel, MeshTarget,
};
use kiln_proto::v1::{PipelineSpec, SweepAxes, SweepSpec, TableTarget, pipeline_spec, sweep_spec};

use super::pipeline;
use crate::context::Context;
use crate::runner::{Done, Runner, Step};

const NO_POWER_FIGURES: &str = "the target's crossbars have no power figures, so the points have no energy; \
     set `xbar_read_power`, `adc_dynamic_power` and the like in its config";

impl Runner for SweepSpec {
    const ENGINE_VERSION: &'static str = kiln_pim::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let Loaded {
            target: base,
            mut warnings,
        } = base(self, context)?;
        warnings.extend((!base.has_power_figures()).then(|| NO_POWER_FIGURES.to_owned()));
        let space = Space {
            models: self.models.iter().map(|model| model.name.clone()).collect(),
            base,
            axes: axes(self.axes.clone().unwrap_or_default()),
            mesh: self.mesh.is_some(),
        };
        let space = settle_noc(self, space)?;
        if context.assignment.step > 0 {
            return tabulate(&space, warnings, context);
        }
        check_models(self, &space, context)?;
        for warning in warnings {
            context.log(LogLevel::Warning, warning);
        }
        Ok(fan_out(self, &space, context))
    }
}

fn base(spec: &SweepSpec, context: &Context) -> Result<Loaded, Failure> {
    let base = spec.base.as_ref();
    match base.ok_or_else(|| Invalid::missing("target"))? {
        sweep_spec::Base::BuiltinBase(name) => Ok(Loaded {
            target: pipeline::builtin_target(name)?,
            warnings: Vec::new(),
        }),
        sweep_spec::Base::BaseConfig(file) => {
            let path = |part: PipelineFile, file| {
                Ok::<_, Invalid>(context.inputs().join(part.locate(Some(file))?.path))
            };
            let read =
                |path| fs::read(path).map_err(|error| Failure::new(FailureClass::Storage, error));
            let config = TargetFile {
                name: &file.name,
                bytes: &read(path(PipelineFile::Target, file)?)?,
            };
            let loaded = match &spec.base_noc {
                Some(noc) => {
                    let (name, bytes) = (&noc.name, &read(path(PipelineFile::Noc, noc)?)?);
                    Target::parse(config, TargetFile { name, bytes })
                }
                None => read_base(config),
            };
            loaded.map_err(|error| Failure::new(FailureClass::BadInput, error))
        }
    }
}

/// A mesh never stands in for a table that is merely absent. A config that names no table can
/// still be swept over core counts, and then all its points have meshes.
fn settle_noc(spec: &SweepSpec, mut space: Space) -> Result<Space, Failure> {
    let Some(sweep_spec::Base::BaseConfig(config)) = &spec.base else {
        return Ok(space);
    };
    let points = space.points();
    let has = |noc| points.iter().any(|point| space.noc(&point.design) == noc);
    if spec.base_noc.is_some() || !has(Noc::Target) {
        return Ok(space);
    }
    let problem = match space.base.chip.network_config.net_config_file_path.as_str() {
        "" if has(Noc::Mesh) => {
            space.mesh = true;
            return Ok(space);
        }
        "" => "is missing; name the NoC file".to_owned(),
        path => format!(
            "names the NoC file {path}, which the sweep does not have; check its path from the \
             config's folder (in the API, send it as `base_noc`)"
        ),
    };
    let problem = format!(
        "{}: `net_config_file_path` {problem}, or ask for a generated mesh with `mesh = {{}}` in the sweep",
        config.name
    );
    Err(Failure::new(FailureClass::BadInput, problem))
}

fn axes(axes: SweepAxes) -> Axes {
    let objective = Vec::from_iter(axes.objective().map(|it| match it {
        v1::Objective::Unspecified | v1::Objective::Throughput => Objective::Throughput,
        v1::Objective::Latency => Objective::Latency,
        v1::Objective::Energy => Objective::Energy,
    }));
    let sizes = axes.crossbar_size.iter();
    let stages = axes.stages.iter();
    Axes {
        cores: axes.cores,
        crossbars_per_core: axes.crossbars_per_core,
        crossbar_size: sizes.map(|size| [size.rows, size.columns]).collect(),
        cell_bits: axes.cell_bits,
        adcs: axes.adcs,
        rob_size: axes.rob_size,
        local_memory_bytes: axes.local_memory_bytes,
        stages: stages.map(|&count| (count > 0).then_some(count)).collect(),
        objective,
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

fn fan_out(spec: &SweepSpec, space: &Space, context: &Context) -> Step<Summary> {
    let mut parent = context.assignment.request.clone().unwrap_or_default();
    parent.spec = None;
    // The cache's key is the spec, so nothing of the other points may enter it.
    let child = |(number, Point { model, design }): (usize, Point)| {
        let model = &spec.models[model];
        let mut job = model.pipeline.clone().unwrap_or_default();
        let config_json = space.config(&design).to_string();
        // A built-in chip's own table is the default mesh.
        job.target = Some(match (space.noc(&design), &spec.base_noc) {
            (Noc::Target, Some(noc)) => pipeline_spec::Target::TableTarget(TableTarget {
                config_json,
                noc: Some(noc.clone()),
            }),
            _ => pipeline_spec::Target::MeshTarget(MeshTarget {
                config_json,
                mesh: Some(pipeline::spelled_out(spec.mesh.unwrap_or_default())),
            }),
        });
        let options = job.options.get_or_insert_default();
        options.stages = design.stages;
        options.set_objective(match design.objective {
            Objective::Throughput => v1::Objective::Throughput,
            Objective::Latency => v1::Objective::Latency,
            Objective::Energy => v1::Objective::Energy,
        });
        job.refusal_is_result = true;
        JobRequest {
            spec: Some(job.into()),
            name: format!("point {number}: {:.50}", model.name),
            ..parent.clone()
        }
    };
    let children = (1..).zip(space.points()).map(child);
    Step::fan_out(children.collect(), spec.clone())
}

/// `warnings` are those that the first step logged.
fn tabulate(
    space: &Space,
    mut warnings: Vec<String>,
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let runs = context.children.iter().map(run_of).collect();
    let table = Table::new(space, runs).ok_or_else(|| {
        let problem =
            "the sweep's jobs do not match its points; give every worker the same version";
        Failure::new(FailureClass::Deterministic, problem)
    })?;
    for warning in table.warnings() {
        context.log(LogLevel::Warning, warning.clone());
        warnings.push(warning);
    }
    table
        .write(&context.outputs(), &warnings)
        .map_err(|error| {
            let problem = format!("cannot write the sweep's files: {error}");
            Failure::new(FailureClass::Storage, problem)
        })?;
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
        }),
        warnings,
        failure: (table.failure())
            .map(|problem| Failure::new(FailureClass::Deterministic, problem)),
        ..Done::default()
    }))
}

fn run_of(child: &Job) -> Run {
    let answer = child
        .summary::<PipelineSpec>()
        .and_then(|summary| match summary {
            PointSummary::Compiled(compiled) => figures(*compiled).map(Verdict::Compiled),
            PointSummary::Refused { refused } => Some(Verdict::Refused(refused)),
            PointSummary::Part { .. } => None,
        });
    let verdict = match (child.state(), &child.failure) {
        (JobState::Succeeded, _) => answer.unwrap_or_else(|| {
            Verdict::Failed("its summary is unreadable; give every worker the same version".into())
        }),
        (_, Some(failure)) => Verdict::Failed(failure.message.clone()),
        (state, None) => Verdict::Failed(format!("its job was {state}")),
    };
    Run {
        job: child.id.clone(),
        cached: child.cached,
        verdict,
        warnings: child.result.clone().unwrap_or_default().warnings,
    }
}

fn figures(compiled: Compiled) -> Option<Figures> {
    Some(Figures {
        interval_ns: compiled.interval_ns,
        simulated_interval_ns: compiled.simulated_interval_ns?,
        lower_bound_ns: compiled.lower_bound_ns,
        latency_ns: compiled.latency_ns,
        simulated_latency_ns: compiled.simulated_latency_ns?,
        energy_pj: compiled.energy_pj,
        energy_omits: compiled.energy_omits,
        resources: Used {
            stages: compiled.resources.stages as u32,
            cores: compiled.resources.cores as u32,
            crossbars: compiled.resources.crossbars as u64,
        },
        verification: compiled.verification.map(|checked| Accuracy {
            bit_exact: checked.bit_exact,
            cosine: checked.cosine,
            proven_error: checked.proven_error,
        }),
    })
}
