//! The `sweep` kind, and where its files go on a worker.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::pipeline::PipelineFile;
use crate::v1::sweep_spec::Base;
use crate::v1::{CrossbarSize, Mesh, Objective, SweepAxes, SweepModel, SweepSpec};
use crate::validate::{self, at_most, ensure};
use crate::{Input, Invalid, Spec};

/// Bounds the worker's memory. The command line's own limit is lower by default.
const MAX_POINTS: u64 = 100_000;

impl SweepSpec {
    /// How many jobs the sweep makes, or `u64::MAX` if that is more.
    pub fn point_count(&self) -> u64 {
        let lengths = self.axes.iter().flat_map(SweepAxes::in_words);
        lengths.fold(self.models.len() as u64, |count, (_, values)| {
            count.saturating_mul(values.len().max(1) as u64)
        })
    }

    /// The folder, among the job's inputs, that is laid out as this model's `pipeline` job's.
    pub fn model_folder(index: usize) -> PathBuf {
        PathBuf::from(format!("models/{index}"))
    }
}

impl Spec for SweepSpec {
    type Summary = Summary;

    /// Its points are cached, and its rows name their jobs.
    fn is_cacheable(&self) -> bool {
        false
    }

    fn outputs(&self) -> Vec<&str> {
        vec!["sweep.csv", "sweep.json", "report.html"]
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let mut inputs = Vec::new();
        if let Some(Base::BaseConfig(file)) = &self.base {
            inputs.push(PipelineFile::Target.locate(Some(file))?);
        }
        if let Some(file) = &self.base_noc {
            inputs.push(PipelineFile::Noc.locate(Some(file))?);
        }
        for (index, model) in self.models.iter().enumerate() {
            let Some(pipeline) = &model.pipeline else {
                continue;
            };
            inputs.extend(pipeline.inputs()?.into_iter().map(|input| Input {
                path: Self::model_folder(index).join(input.path),
                blob: input.blob,
            }));
        }
        Ok(inputs)
    }

    fn validate(&self) -> Result<(), Invalid> {
        ensure(!self.models.is_empty(), "models", "must name a model")?;
        ensure(self.base.is_some(), "target", "is missing")?;
        let has_config = matches!(self.base, Some(Base::BaseConfig(_)));
        ensure(
            self.base_noc.is_none() || (has_config && self.mesh.is_none()),
            "base_noc",
            "goes with base_config, and not with mesh; leave one of them out",
        )?;
        self.models.iter().try_for_each(SweepModel::validate)?;
        distinct("models", self.models.iter().map(|model| &model.name))?;
        self.axes.iter().try_for_each(SweepAxes::validate)?;
        self.mesh.iter().try_for_each(Mesh::validate)?;
        self.inputs()?;
        at_most("points", self.point_count(), MAX_POINTS)
    }
}

impl SweepModel {
    fn validate(&self) -> Result<(), Invalid> {
        ensure(!self.name.is_empty(), "models", "must each have a name")?;
        validate::text("models", &self.name)?;
        let pipeline = self.pipeline.as_ref();
        let pipeline = pipeline.ok_or_else(|| Invalid::missing("models.pipeline"))?;
        let stages = pipeline.options.as_ref().and_then(|options| options.stages);
        let objective = pipeline.options.as_ref().map(|options| options.objective());
        ensure(
            pipeline.target.is_none()
                && stages.is_none()
                && !matches!(objective, Some(Objective::Latency | Objective::Energy)),
            "models.pipeline",
            "must leave its target, stages and objective to the sweep",
        )?;
        ensure(
            pipeline.evaluate.is_none(),
            "models.pipeline",
            "cannot evaluate; accuracy is the same on every chip, so use one pipeline job",
        )?;
        ensure(
            pipeline.segment.is_none()
                && pipeline
                    .options
                    .as_ref()
                    .is_none_or(|it| !it.has_segments()),
            "models.pipeline",
            "cannot have chips or reload; a point is one program on one chip",
        )?;
        pipeline.validate_without_target()
    }
}

impl SweepAxes {
    /// Each axis by its key in a sweep file, with its values as they are written there.
    fn in_words(&self) -> [(&'static str, Vec<String>); 9] {
        fn words(values: &[impl ToString]) -> Vec<String> {
            values.iter().map(ToString::to_string).collect()
        }
        let stages = self.stages.iter().map(|&count| match count {
            0 => "auto".to_owned(),
            count => count.to_string(),
        });
        [
            ("cores", words(&self.cores)),
            ("crossbars_per_core", words(&self.crossbars_per_core)),
            ("crossbar_size", words(&self.crossbar_size)),
            ("cell_bits", words(&self.cell_bits)),
            ("adcs", words(&self.adcs)),
            ("rob_size", words(&self.rob_size)),
            ("local_memory", words(&self.local_memory_bytes)),
            ("stages", stages.collect()),
            (
                "objective",
                self.objective().map(|it| it.to_string()).collect(),
            ),
        ]
    }

    fn validate(&self) -> Result<(), Invalid> {
        let known = self
            .objective()
            .filter(|&it| it != Objective::Unspecified)
            .count();
        ensure(
            known == self.objective.len(),
            "objective",
            "has a value that is unknown",
        )?;
        self.in_words().iter().try_for_each(|(key, values)| {
            let positive = |value: &String| value.split('x').all(|number| number != "0");
            ensure(values.iter().all(positive), key, "must be above 0")?;
            distinct(key, values.iter())
        })
    }
}

fn distinct<'a>(field: &str, mut values: impl Iterator<Item = &'a String>) -> Result<(), Invalid> {
    let mut seen = HashSet::new();
    match values.find(|&value| !seen.insert(value)) {
        Some(value) => Err(Invalid::new(
            field,
            format!("has {value} twice; list each value once"),
        )),
        None => Ok(()),
    }
}

impl fmt::Display for CrossbarSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.columns)
    }
}

/// Counts of points.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub points: usize,
    pub compiled: usize,
    pub refused: usize,
    pub failed: usize,
    pub cache_hits: usize,
    /// Over all the models' Pareto fronts.
    pub on_front: usize,
    /// Those with a generated mesh in place of the target's NoC table.
    #[serde(default)]
    pub generated_meshes: usize,
}
