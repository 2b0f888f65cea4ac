//! The keys of a sweep file, which are also those of a job file's `sweep` table. The compiler's
//! options come beside them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_pim_machine::target::BUILTIN_NAMES;
use kiln_proto::v1::sweep_spec::Base;
use kiln_proto::v1::{self, PipelineOptions, PipelineSpec};
use kiln_proto::v1::{SweepAxes, SweepModel, SweepSpec};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer};

use super::axis::{Axis, Count, KeyAxes, Size};
use crate::draft::{Draft, JobFileContext};
use crate::limits::PimLimits;
use crate::pim_files::{Files, noc_file};
use crate::values::{self, CountOrAuto, Parsed};
use kiln_client::{Error, Result};

const USUAL_MAX_POINTS: u64 = 10_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sweep {
    models: Axis<ModelEntry>,
    target: Option<PathBuf>,
    cores: Axis<Parsed<Count>>,
    crossbars_per_core: Axis<Parsed<Count>>,
    crossbar_size: Axis<Parsed<Size>>,
    cell_bits: Axis<Parsed<Count>>,
    adcs: Axis<Parsed<Count>>,
    adc_bits: Axis<Parsed<Count>>,
    rob_size: Axis<Parsed<Count>>,
    local_memory: Axis<Parsed<ByteSize>>,
    stages: Axis<Parsed<CountOrAuto>>,
    objective: Axis<Parsed<v1::Objective>>,
    weight_bits: Axis<Parsed<CountOrAuto>>,
    vary: KeyAxes,
    device: Option<PathBuf>,
    front: Axis<Parsed<v1::FrontObjective>>,
    require: Require,
    budget: Option<Parsed<Count>>,
    mesh: Option<Mesh>,
    calibration: Option<PathBuf>,
    verify: Option<PathBuf>,
    evaluate: Option<PathBuf>,
    labels: Option<PathBuf>,
    limits: PimLimits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mesh {
    base_ns: Option<f64>,
    hop_ns: Option<f64>,
    memory_ns: Option<f64>,
    flit_pj: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Require {
    samples_per_second: Option<f64>,
    accuracy: Option<f64>,
    latency: Option<Parsed<humantime::Duration>>,
    watts: Option<f64>,
    area_mm2: Option<f64>,
}

impl Require {
    fn or(&self, shared: &Self) -> v1::Constraints {
        v1::Constraints {
            samples_per_second: self.samples_per_second.or(shared.samples_per_second),
            accuracy: self.accuracy.or(shared.accuracy),
            latency: values::wire_duration(self.latency.or(shared.latency)),
            watts: self.watts.or(shared.watts),
            area_mm2: self.area_mm2.or(shared.area_mm2),
        }
    }
}

/// A model, the settings that it has in place of the sweep's, and its open sizes.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    model: PathBuf,
    /// For the tables. Default: its path.
    name: Option<String>,
    calibration: Option<PathBuf>,
    verify: Option<PathBuf>,
    evaluate: Option<PathBuf>,
    labels: Option<PathBuf>,
    max_error: Option<f64>,
    objective: Option<Parsed<v1::Objective>>,
    #[serde(default)]
    require: Require,
    #[serde(default)]
    dim: BTreeMap<String, u32>,
}

/// A [`Model`], or its path alone.
struct ModelEntry(Model);

impl<'de> Deserialize<'de> for ModelEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ModelVisitor).map(Self)
    }
}

struct ModelVisitor;

impl<'de> de::Visitor<'de> for ModelVisitor {
    type Value = Model;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an ONNX file, zoo:NAME, or a table with the key `model`")
    }

    fn visit_str<E: de::Error>(self, path: &str) -> Result<Model, E> {
        Ok(Model {
            model: path.into(),
            ..Model::default()
        })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Model, A::Error> {
        Model::deserialize(MapAccessDeserializer::new(table))
    }
}

impl Sweep {
    pub(crate) fn into_draft(
        mut self,
        options: &PipelineOptions,
        file: &JobFileContext,
    ) -> Result<Draft> {
        self.limits.fall_back_on(file.limits);
        let mut files = Files::new(file.folder());
        let base = self.target.as_ref().map(|given| base(given, &mut files));
        let base = base.transpose()?;
        let base_noc = match (&base, &self.target, &self.mesh) {
            (Some(Base::BaseConfig(_)), Some(given), None) => noc(given, &mut files)?,
            _ => None,
        };
        let device = self
            .device
            .as_ref()
            .map(|it| files.device(it))
            .transpose()?;
        let models = self.models.0.iter();
        let models = models.map(|ModelEntry(model)| self.model(model, options, &mut files));
        let count = |Parsed(Count(count))| count;
        let or_zero = |Parsed(CountOrAuto(n))| n.map_or(0, u32::from);
        let adc_bits = Vec::from_iter(
            self.adc_bits
                .0
                .iter()
                .map(|Parsed(Count(bits))| f64::from(*bits)),
        );
        let adc_bits = (!adc_bits.is_empty()).then(|| v1::KeyAxis {
            key: "adc_bits".into(),
            values: adc_bits,
        });
        let spec = SweepSpec {
            device,
            earlier: None,
            base,
            base_noc,
            models: models.collect::<Result<_>>()?,
            front: self.front.map(|Parsed(it)| it.into()),
            budget: self.budget.map(count),
            axes: Some(SweepAxes {
                cores: self.cores.map(count),
                crossbars_per_core: self.crossbars_per_core.map(count),
                crossbar_size: self.crossbar_size.map(|Parsed(Size(size))| size),
                cell_bits: self.cell_bits.map(count),
                adcs: self.adcs.map(count),
                rob_size: self.rob_size.map(count),
                local_memory_bytes: self.local_memory.map(|Parsed(size)| size.as_u64()),
                stages: self.stages.map(or_zero),
                weight_bits: self.weight_bits.map(or_zero),
                keys: adc_bits.into_iter().chain(self.vary.0).collect(),
                objective: self.objective.map(|Parsed(it)| it.into()),
            }),
            mesh: self.mesh.map(|mesh| v1::Mesh {
                base_ns: mesh.base_ns,
                hop_ns: mesh.hop_ns,
                memory_ns: mesh.memory_ns,
                flit_pj: mesh.flit_pj,
            }),
        };
        check_points(&spec, file)?;
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Draft::new(&name, spec, files.inputs))
    }

    fn model(
        &self,
        given: &Model,
        shared: &PipelineOptions,
        files: &mut Files,
    ) -> Result<SweepModel> {
        let calibration = given.calibration.as_ref().or(self.calibration.as_ref());
        let (calibration, seeded_calibration) =
            files.calibration(calibration.map(PathBuf::as_path))?;
        let options = PipelineOptions {
            seeded_calibration,
            objective: given.objective.map_or(0, |Parsed(it)| it.into()),
            max_error: given.max_error.or(shared.max_error),
            dims: given.dim.clone(),
            limits: self.limits.by_name(),
            ..shared.clone()
        };
        let verify = given.verify.as_ref().or(self.verify.as_ref());
        let pipeline = PipelineSpec {
            model: Some(files.model(&given.model, &options.limits)?),
            calibration,
            verify: verify.map(|samples| files.verify(samples)).transpose()?,
            evaluate: match &given.evaluate {
                Some(own) => files.evaluation(Some(own), given.labels.as_deref())?,
                None => files.evaluation(
                    self.evaluate.as_deref(),
                    given.labels.as_deref().or(self.labels.as_deref()),
                )?,
            },
            options: Some(options),
            ..PipelineSpec::default()
        };
        Ok(SweepModel {
            name: (given.name.clone())
                .unwrap_or_else(|| given.model.to_string_lossy().into_owned()),
            pipeline: Some(pipeline),
            constraints: Some(given.require.or(&self.require)),
        })
    }
}

/// Guards a farm against a slip in a file, since a sweep's axes multiply.
fn check_points(spec: &SweepSpec, file: &JobFileContext) -> Result<()> {
    let limit = file.limits.max_points.unwrap_or(USUAL_MAX_POINTS);
    let count = match spec.point_count() {
        count if count <= limit => return Ok(()),
        u64::MAX => "more than 10^19".to_owned(),
        count => count.to_string(),
    };
    let problem = format!(
        "the sweep has {count} points, over the limit of {limit}; list fewer values, give a `budget`, or raise --max-points"
    );
    Err(Error::file(file.path, problem))
}

fn base(given: &Path, files: &mut Files) -> Result<Base> {
    if let Some(name) = values::one_of(BUILTIN_NAMES, &given.to_string_lossy()) {
        return Ok(Base::BuiltinBase(name.to_owned()));
    }
    let path = files.folder.join(given);
    values::require_target_file(&path, BUILTIN_NAMES)?;
    files.inputs.add(&path).map(Base::BaseConfig)
}

/// The config's NoC file, if it can be found. The job refuses a sweep that needs it and lacks it.
fn noc(config: &Path, files: &mut Files) -> Result<Option<v1::File>> {
    let path = noc_file(&files.folder.join(config)).ok();
    path.map(|path| files.inputs.add(&path)).transpose()
}
