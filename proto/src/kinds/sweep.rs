//! The `sweep` kind, and where its files go on a worker.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::pipeline::{PipelineFile, check_weight_bits};
use crate::v1::sweep_spec::Base;
use crate::v1::{
    Constraints, CrossbarSize, Device, FrontObjective, Mesh, Objective, SweepAxes, SweepModel,
    SweepSpec,
};
use crate::validate::{self, at_most, ensure};
use crate::{Input, Invalid, Spec};

/// Bounds the worker's memory. The command line's own limit is lower by default.
const MAX_POINTS: u64 = 100_000;

impl SweepSpec {
    /// How many jobs the sweep makes, or `u64::MAX` if that is more.
    pub fn point_count(&self) -> u64 {
        self.space_size()
            .min(self.budget.map_or(u64::MAX, u64::from))
    }

    fn space_size(&self) -> u64 {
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
        vec![
            "sweep.csv",
            "chips.csv",
            "sweep.json",
            "report.html",
            "points",
        ]
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let mut inputs = Vec::new();
        if let Some(Base::BaseConfig(file)) = &self.base {
            inputs.push(PipelineFile::Target.locate(Some(file))?);
        }
        if let Some(file) = &self.base_noc {
            inputs.push(PipelineFile::Noc.locate(Some(file))?);
        }
        if let Some(file) = self.device.as_ref().and_then(Device::file) {
            inputs.push(PipelineFile::Device.locate(Some(file))?);
        }
        if let Some(file) = &self.earlier {
            inputs.push(PipelineFile::Network.locate(Some(file))?);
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
        let axes = self.axes.clone().unwrap_or_default();
        self.models
            .iter()
            .try_for_each(|model| model.validate(&axes))?;
        self.device.iter().try_for_each(Device::validate)?;
        let front = Vec::from_iter(
            self.front()
                .filter(|&it| it != FrontObjective::Unspecified)
                .map(|it| it.to_string()),
        );
        ensure(
            front.len() == self.front.len(),
            "front",
            "has a value that is unknown",
        )?;
        distinct("front", front.iter())?;
        let is_enough = self
            .budget
            .is_none_or(|budget| budget as usize >= self.models.len());
        ensure(is_enough, "budget", "must allow a point for each model")?;
        ensure(
            self.space_size() < 1 << 53,
            "axes",
            "make more than 2^53 points; list fewer values",
        )?;
        distinct("models", self.models.iter().map(|model| &model.name))?;
        self.axes.iter().try_for_each(SweepAxes::validate)?;
        self.mesh.iter().try_for_each(Mesh::validate)?;
        self.inputs()?;
        at_most("points", self.point_count(), MAX_POINTS)
    }
}

impl Constraints {
    fn validate(&self) -> Result<(), Invalid> {
        let limits = [
            ("require.samples_per_second", self.samples_per_second),
            ("require.accuracy", self.accuracy),
            (
                "require.latency",
                self.latency
                    .map(|it| crate::time::from_wire(Some(it)).as_secs_f64()),
            ),
            ("require.watts", self.watts),
            ("require.area_mm2", self.area_mm2),
        ];
        for (field, limit) in limits {
            ensure(
                limit.is_none_or(|it| it > 0.0 && it.is_finite()),
                field,
                "must be above 0",
            )?;
        }
        ensure(
            self.accuracy <= Some(1.0),
            "require.accuracy",
            "is a fraction; 0.75 is 75%",
        )
    }
}

impl SweepModel {
    fn validate(&self, axes: &SweepAxes) -> Result<(), Invalid> {
        ensure(!self.name.is_empty(), "models", "must each have a name")?;
        validate::text("models", &self.name)?;
        let pipeline = self.pipeline.as_ref();
        let pipeline = pipeline.ok_or_else(|| Invalid::missing("models.pipeline"))?;
        let options = pipeline.options.clone().unwrap_or_default();
        ensure(
            pipeline.target.is_none() && pipeline.device.is_none() && options.stages.is_none(),
            "models.pipeline",
            "must leave its target, device and stages to the sweep",
        )?;
        let has_objective = matches!(options.objective(), Objective::Latency | Objective::Energy);
        for (field, is_own, axis) in [
            ("objective", has_objective, axes.objective.len()),
            (
                "weight_bits",
                options.weight_bits.is_some(),
                axes.weight_bits.len(),
            ),
        ] {
            ensure(
                !is_own || axis == 0,
                field,
                "is both an axis and a model's own; give one of them",
            )?;
        }
        options.check_weight_error(&axes.weight_bits)?;
        self.constraints
            .iter()
            .try_for_each(Constraints::validate)?;
        ensure(
            pipeline.segment.is_none()
                && pipeline
                    .options
                    .as_ref()
                    .is_none_or(|it| !it.has_segments()),
            "models",
            "cannot have chips or reload; a point is one program on one chip",
        )?;
        pipeline.validate_without_target()
    }
}

impl SweepAxes {
    /// Each axis by its key in a sweep file, with its values as they are written there.
    fn in_words(&self) -> Vec<(&str, Vec<String>)> {
        fn words(values: &[impl ToString]) -> Vec<String> {
            values.iter().map(ToString::to_string).collect()
        }
        let or_auto = |&count: &u32| match count {
            0 => "auto".to_owned(),
            count => count.to_string(),
        };
        let named = [
            ("cores", words(&self.cores)),
            ("crossbars_per_core", words(&self.crossbars_per_core)),
            ("crossbar_size", words(&self.crossbar_size)),
            ("cell_bits", words(&self.cell_bits)),
            ("adcs", words(&self.adcs)),
            ("rob_size", words(&self.rob_size)),
            ("local_memory", words(&self.local_memory_bytes)),
            ("stages", self.stages.iter().map(or_auto).collect()),
            (
                "weight_bits",
                self.weight_bits.iter().map(or_auto).collect(),
            ),
            (
                "objective",
                self.objective().map(|it| it.to_string()).collect(),
            ),
        ];
        named
            .into_iter()
            .chain(self.keys.iter().map(|it| (&*it.key, words(&it.values))))
            .collect()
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
        self.weight_bits
            .iter()
            .copied()
            .try_for_each(check_weight_bits)?;
        for axis in &self.keys {
            validate::text("vary", &axis.key)?;
            let are_numbers =
                !axis.values.is_empty() && axis.values.iter().all(|it| it.is_finite());
            ensure(are_numbers, &axis.key, "needs one number or more")?;
        }
        self.in_words().iter().try_for_each(|(key, values)| {
            let may_be_zero = self.keys.iter().any(|it| it.key == *key);
            let positive = |value: &String| value.split('x').all(|number| number != "0");
            ensure(
                may_be_zero || values.iter().all(positive),
                key,
                "must be above 0",
            )?;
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
    /// All that the axes make. It is above `points` if a search picked those.
    pub space_points: Option<u64>,
    /// Chips that were tried, and those on which every model meets its constraints.
    pub chips: Option<usize>,
    pub suitable_chips: Option<usize>,
    /// The one of those with the least area, in words.
    pub smallest_chip: Option<String>,
}
