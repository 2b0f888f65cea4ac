//! The keys of a sweep file, which are also those of a job file's `sweep` table.

use std::fmt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_proto::v1::sweep_spec::Base;
use kiln_proto::v1::{self, PipelineOptions, PipelineSpec, Transfers};
use kiln_proto::v1::{SweepAxes, SweepModel, SweepSpec};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer};

use super::axis::{Axis, Count, Size};
use crate::formats::Formats;
use crate::limits::{LimitFlags, PimLimits};
use crate::pim_files::Files;
use crate::pipeline::Stages;
use crate::run::Draft;
use crate::values::{self, Parsed};
use kiln_client::Result;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sweep {
    models: Axis<ModelEntry>,
    target: Option<PathBuf>,
    cores: Axis<Parsed<Count>>,
    crossbars_per_core: Axis<Parsed<Count>>,
    crossbar_size: Axis<Parsed<Size>>,
    cell_bits: Axis<Parsed<Count>>,
    adcs: Axis<Parsed<Count>>,
    rob_size: Axis<Parsed<Count>>,
    local_memory: Axis<Parsed<ByteSize>>,
    stages: Axis<Parsed<Stages>>,
    mesh: Option<Mesh>,
    calibration: Option<PathBuf>,
    verify: Option<PathBuf>,
    max_error: Option<f64>,
    beam_width: Option<u32>,
    evaluation_budget: Option<u32>,
    selection_margin: Option<f64>,
    transfers: Option<Parsed<Transfers>>,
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

/// A model, and the samples and limit that it has in place of the sweep's.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    model: PathBuf,
    calibration: Option<PathBuf>,
    verify: Option<PathBuf>,
    max_error: Option<f64>,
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
    /// Finds and hashes every file that the sweep needs. `path` is the file that it came from.
    pub(crate) fn into_draft(
        mut self,
        path: &Path,
        formats: &Formats,
        limits: &LimitFlags,
    ) -> Result<Draft> {
        self.limits.fall_back_on(limits);
        let mut files = Files::new(path.parent().unwrap_or(Path::new("")), formats);
        let base = self.target.as_ref().map(|given| base(given, &mut files));
        let base = base.transpose()?;
        let base_noc = match (&base, &self.target, &self.mesh) {
            (Some(Base::BaseConfig(_)), Some(given), None) => noc(given, &mut files)?,
            _ => None,
        };
        let models = self.models.0.iter();
        let models = models.map(|ModelEntry(model)| self.model(model, &mut files));
        let count = |Parsed(Count(count))| count;
        let spec = SweepSpec {
            base,
            base_noc,
            models: models.collect::<Result<_>>()?,
            axes: Some(SweepAxes {
                cores: self.cores.map(count),
                crossbars_per_core: self.crossbars_per_core.map(count),
                crossbar_size: self.crossbar_size.map(|Parsed(Size(size))| size),
                cell_bits: self.cell_bits.map(count),
                adcs: self.adcs.map(count),
                rob_size: self.rob_size.map(count),
                local_memory_bytes: self.local_memory.map(|Parsed(size)| size.as_u64()),
                stages: self.stages.map(|Parsed(Stages(n))| n.map_or(0, u32::from)),
            }),
            mesh: self.mesh.map(|mesh| v1::Mesh {
                base_ns: mesh.base_ns,
                hop_ns: mesh.hop_ns,
                memory_ns: mesh.memory_ns,
                flit_pj: mesh.flit_pj,
            }),
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let draft = Draft::new(&name, spec, files.inputs);
        limits.check_points(&draft, path).map(|()| draft)
    }

    fn model(&self, given: &Model, files: &mut Files) -> Result<SweepModel> {
        let transfers = self.transfers.map_or(Transfers::Auto, |choice| choice.0);
        let calibration = given.calibration.as_ref().or(self.calibration.as_ref());
        let (calibration, seeded_calibration) =
            files.calibration(calibration.map(PathBuf::as_path))?;
        let options = PipelineOptions {
            seeded_calibration,
            max_error: given.max_error.or(self.max_error),
            beam_width: self.beam_width,
            evaluation_budget: self.evaluation_budget,
            selection_margin: self.selection_margin,
            transfers: transfers.into(),
            limits: self.limits.by_name(),
            ..PipelineOptions::default()
        };
        let verify = given.verify.as_ref().or(self.verify.as_ref());
        let pipeline = PipelineSpec {
            model: Some(files.model(&given.model, &options.limits)?),
            calibration,
            verify: verify.map(|samples| files.verify(samples)).transpose()?,
            options: Some(options),
            ..PipelineSpec::default()
        };
        Ok(SweepModel {
            name: given.model.to_string_lossy().into_owned(),
            pipeline: Some(pipeline),
        })
    }
}

fn base(given: &Path, files: &mut Files) -> Result<Base> {
    let built_in = files.formats.builtin_targets;
    if let Some(name) = values::one_of(built_in, &given.to_string_lossy()) {
        return Ok(Base::BuiltinBase(name.to_owned()));
    }
    let path = files.folder.join(given);
    values::require_target_file(&path, built_in)?;
    files.inputs.add(&path).map(Base::BaseConfig)
}

/// The config's NoC file, if it can be found. The job refuses a sweep that needs it and lacks it.
fn noc(config: &Path, files: &mut Files) -> Result<Option<v1::File>> {
    let path = (files.formats.noc_file)(&files.folder.join(config)).ok();
    path.map(|path| files.inputs.add(&path)).transpose()
}
