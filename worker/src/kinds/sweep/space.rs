//! From a sweep's spec to its space of points.

use std::fs;

use kiln_pim_machine::target::{Loaded, Target, TargetFile};
use kiln_pim_sweep::{
    Axis, AxisError, Constraints, FrontObjective, Model, Noc, Objective, Setting, Space, read_base,
};
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::v1::{self, Failure, FailureClass, SweepAxes, SweepModel, SweepSpec, sweep_spec};
use kiln_proto::{Invalid, time};

use crate::context::Context;
use crate::kinds::pipeline;

const NO_POWER_FIGURES: &str = "the target's crossbars have no power figures, so the points have no energy; \
     set `xbar_read_power`, `adc_dynamic_power` and the like in its config";

/// Also returns the warnings about the base.
pub(super) fn of(spec: &SweepSpec, context: &Context) -> Result<(Space, Vec<String>), Failure> {
    let Loaded {
        target,
        mut warnings,
    } = base(spec, context)?;
    let refuse = |error: AxisError| Failure::new(FailureClass::BadInput, error);
    let space = Space {
        models: spec.models.iter().map(model).collect(),
        base: target,
        device: pipeline::device(spec.device.as_ref(), &context.inputs(), context)?,
        axes: axes(&spec.axes.clone().unwrap_or_default()).map_err(refuse)?,
        mesh: spec.mesh.is_some(),
        front: spec.front().map(front_objective).collect(),
        budget: spec.budget.map(u64::from),
    };
    space.check().map_err(refuse)?;
    warnings.extend((!space.has_power_figures()).then(|| NO_POWER_FIGURES.to_owned()));
    Ok((settle_noc(spec, space)?, warnings))
}

fn model(given: &SweepModel) -> Model {
    let (job, limits) = (
        given.pipeline.clone().unwrap_or_default(),
        given.constraints.unwrap_or_default(),
    );
    let options = job.options.unwrap_or_default();
    let is_latency_alone = limits.latency.is_some() && limits.samples_per_second.is_none();
    Model {
        name: given.name.clone(),
        objective: match options.objective() {
            v1::Objective::Unspecified if is_latency_alone => Objective::Latency,
            own => objective(own),
        },
        weight_bits: or_auto(options.weight_bits.unwrap_or(8)),
        has_samples: job.evaluate.is_some() || job.verify.is_some() || job.calibration.is_some(),
        constraints: Constraints {
            samples_per_second: limits.samples_per_second,
            accuracy: limits.accuracy,
            latency_ns: limits
                .latency
                .map(|it| time::from_wire(Some(it)).as_nanos() as f64),
            watts: limits.watts,
            area_mm2: limits.area_mm2,
        },
    }
}

fn or_auto(count: u32) -> Option<u32> {
    (count > 0).then_some(count)
}

fn objective(given: v1::Objective) -> Objective {
    match given {
        v1::Objective::Unspecified | v1::Objective::Throughput => Objective::Throughput,
        v1::Objective::Latency => Objective::Latency,
        v1::Objective::Energy => Objective::Energy,
    }
}

fn front_objective(given: v1::FrontObjective) -> FrontObjective {
    match given {
        v1::FrontObjective::Unspecified | v1::FrontObjective::Throughput => {
            FrontObjective::Throughput
        }
        v1::FrontObjective::Latency => FrontObjective::Latency,
        v1::FrontObjective::Energy => FrontObjective::Energy,
        v1::FrontObjective::Area => FrontObjective::Area,
        v1::FrontObjective::Accuracy => FrontObjective::Accuracy,
        v1::FrontObjective::Power => FrontObjective::Power,
        v1::FrontObjective::Crossbars => FrontObjective::Crossbars,
    }
}

fn axes(given: &SweepAxes) -> Result<Vec<Axis>, AxisError> {
    let counts = |name, key, values: &[u32]| {
        Axis::of_key(
            name,
            key,
            &Vec::from_iter(values.iter().copied().map(f64::from)),
        )
    };
    let other = |name: &str, values: Vec<Setting>| Axis {
        name: name.into(),
        values,
    };
    let bytes = Vec::from_iter(given.local_memory_bytes.iter().map(|&it| it as f64));
    let sizes = given
        .crossbar_size
        .iter()
        .map(|it| Setting::CrossbarSize([it.rows, it.columns]));
    let mut axes = vec![
        counts("cores", "core_cnt", &given.cores)?,
        counts(
            "crossbars_per_core",
            "xbar_array_count",
            &given.crossbars_per_core,
        )?,
        other("crossbar_size", sizes.collect()),
        counts("cell_bits", "cell_precision", &given.cell_bits)?,
        counts("adcs", "adc_count", &given.adcs)?,
        counts("rob_size", "rob_size", &given.rob_size)?,
        Axis::of_key("local_memory", "local_memory_config.memory_size", &bytes)?,
    ];
    for axis in &given.keys {
        let key = if axis.key == "adc_bits" {
            "adc.bits"
        } else {
            &axis.key
        };
        axes.push(Axis::of_key(&axis.key, key, &axis.values)?);
    }
    axes.extend([
        other(
            "stages",
            given
                .stages
                .iter()
                .map(|&it| Setting::Stages(or_auto(it)))
                .collect(),
        ),
        other(
            "objective",
            given
                .objective()
                .map(|it| Setting::Objective(objective(it)))
                .collect(),
        ),
        other(
            "weight_bits",
            given
                .weight_bits
                .iter()
                .map(|&it| Setting::WeightBits(or_auto(it)))
                .collect(),
        ),
    ]);
    axes.retain(|axis| !axis.values.is_empty());
    Ok(axes)
}

fn base(spec: &SweepSpec, context: &Context) -> Result<Loaded, Failure> {
    let base = spec.base.as_ref();
    match base.ok_or_else(|| Invalid::missing("target"))? {
        sweep_spec::Base::BuiltinBase(name) => Ok(pipeline::builtin_target(name)?),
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
    if spec.base_noc.is_some() || !space.has(Noc::Target) {
        return Ok(space);
    }
    let problem = match space.base.chip.network_config.net_config_file_path.as_str() {
        "" if space.has(Noc::Mesh) => {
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
