//! The job for one point of a sweep, and what its result says.

use kiln_pim_sweep::{
    Accuracy, Figures, Noc, Objective, Point, Run, Setting, Space, Used, Verdict,
};
use kiln_proto::kinds::pipeline::summary::{Compiled, Evaluation, Summary};
use kiln_proto::v1::{
    self, Job, JobState, MeshTarget, PipelineSpec, SweepSpec, TableTarget, pipeline_spec,
    sweep_spec,
};

use crate::kinds::pipeline;

const NAME_BYTES: usize = 255;

/// The cache's key is the spec, so nothing of the other points may enter it.
pub(super) fn spec(sweep: &SweepSpec, space: &Space, point: Point) -> PipelineSpec {
    let (model, design) = (&sweep.models[point.model], point.design);
    let mut job = model.pipeline.clone().unwrap_or_default();
    let config_json = space.config(design).to_string();
    // A built-in chip's own table is the default mesh.
    job.target = Some(match (space.noc(design), &sweep.base_noc) {
        (Noc::Target, Some(noc)) => pipeline_spec::Target::TableTarget(TableTarget {
            config_json,
            noc: Some(noc.clone()),
        }),
        _ => pipeline_spec::Target::MeshTarget(MeshTarget {
            config_json,
            mesh: Some(pipeline::spelled_out(sweep.mesh.unwrap_or_default())),
        }),
    });
    let base = match &sweep.base {
        Some(sweep_spec::Base::BaseConfig(file)) => &*file.name,
        Some(sweep_spec::Base::BuiltinBase(name)) => name,
        None => "",
    };
    job.target_name = match space.changes(design).join(", ").as_str() {
        "" => base.to_owned(),
        changes => format!("{base} with {changes}"),
    };
    job.target_name
        .truncate(job.target_name.floor_char_boundary(NAME_BYTES));
    job.device = match space
        .settings(design)
        .any(|it| matches!(it, Setting::Device(..)))
    {
        true => Some(v1::Device {
            source: Some(v1::device::Source::SettingsJson(
                space.device(design).to_string(),
            )),
        }),
        false => sweep.device.clone(),
    };

    let options = job.options.get_or_insert_default();
    options.stages = space.stages(design);
    options.weight_bits = Some(space.weight_bits(point).unwrap_or(0)).filter(|&bits| bits != 8);
    options.weight_error = options
        .weight_error
        .filter(|_| options.weight_bits == Some(0));
    options.set_objective(match space.objective(point) {
        Objective::Throughput => v1::Objective::Throughput,
        Objective::Latency => v1::Objective::Latency,
        Objective::Energy => v1::Objective::Energy,
    });
    if space.objective(point) != Objective::Latency {
        options.max_latency = options
            .max_latency
            .or(model.constraints.and_then(|it| it.latency));
    }
    job.refusal_is_result = true;
    job
}

pub(super) fn run(child: &Job, space: &Space, point: Point) -> Run {
    let answer = child
        .summary::<PipelineSpec>()
        .and_then(|summary| match summary {
            Summary::Compiled(compiled) => figures(*compiled, space.crossbars(point.design))
                .map(|it| Verdict::Compiled(it.into())),
            Summary::Refused { refused } => Some(Verdict::Refused(refused)),
            Summary::Part { .. } => None,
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

/// The most telling figure that the point's samples give.
fn accuracy(compiled: &Compiled) -> Option<Accuracy> {
    let of = |measure: &str, it: &Evaluation, figure: fn(&Evaluation) -> Option<f64>| {
        let ideal = figure(it.ideal.as_deref().unwrap_or(it))?;
        Some(Accuracy {
            measure: measure.into(),
            value: figure(it)?,
            ideal,
        })
    };
    if let Some(it) = &compiled.evaluation {
        let cosine = || of("cosine_mean", it, |it| it.cosine_mean);
        return of("top1", it, |it| it.top1)
            .or_else(cosine)
            .or_else(|| of("agreement", it, |it| it.agreement));
    }
    match &compiled.device.as_ref()?.accuracy {
        Some(it) => of("cosine_min", it, |it| it.cosine_min),
        None => (compiled.verification.as_ref()?.cosine).map(|value| Accuracy {
            measure: "cosine_min".into(),
            value,
            ideal: value,
        }),
    }
}

fn figures(compiled: Compiled, chip_crossbars: u64) -> Option<Figures> {
    let (checked, costs) = (compiled.verification.as_ref(), &compiled.costs);
    Some(Figures {
        interval_ns: compiled.interval_ns,
        simulated_interval_ns: compiled.simulated_interval_ns?,
        lower_bound_ns: compiled.lower_bound_ns,
        latency_ns: compiled.latency_ns,
        simulated_latency_ns: compiled.simulated_latency_ns?,
        energy_pj: compiled.energy_pj,
        watts: costs.watts,
        static_watts: costs.static_watts,
        watts_at_request_rate: costs.watts_at_request_rate,
        area_mm2: costs.area_mm2?,
        chip_crossbars,
        tops: costs.tops,
        tops_per_watt: costs.tops_per_watt,
        tops_per_mm2: costs.tops_per_mm2,
        resources: Used {
            stages: compiled.resources.stages as u32,
            cores: compiled.resources.cores as u32,
            crossbars: compiled.resources.crossbars as u64,
        },
        bit_exact: checked.map(|it| it.bit_exact),
        cosine: checked.and_then(|it| it.cosine),
        proven_error: checked.and_then(|it| it.proven_error),
        accuracy: accuracy(&compiled),
        energy_omits: compiled.energy_omits,
    })
}
