//! `kiln pipeline`, and the `[pipeline]` table of a job file, which has the same keys.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use bytesize::ByteSize;
use kiln_proto::v1::pipeline_spec::{Model, Target, Verify};
use kiln_proto::v1::{
    JobRequest, OnnxModel, PipelineOptions, PipelineSpec, TargetFiles, Transfers,
};
use serde::{Deserialize, Deserializer};

use super::run::{Draft, Run, Scheduling};
use super::values::{self, Parsed};
use crate::{Error, Inputs, Result};

/// Files that some runs write and others do not.
const OCCASIONAL_FILES: &[&str] = &["program.json.gz", "outputs.npy", "outputs.npz"];

/// The little that a client must know of the engine's formats. The binary supplies it, so that
/// this crate depends on no engine.
pub struct PimFormats {
    pub zoo: &'static [&'static str],
    pub builtin_targets: &'static [&'static str],
    /// The NoC file that a target's config names.
    pub noc_file: fn(&Path) -> Result<PathBuf>,
    /// A model's external-data files, by their paths from its folder.
    pub external_data: fn(&Path, &BTreeMap<String, u64>) -> Result<Vec<PathBuf>>,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pipeline: Pipeline,
    /// The folder for the program and the report
    #[arg(long, value_name = "DIR", required_unless_present = "detach")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scheduling: Scheduling,
}

#[derive(Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Pipeline {
    /// An ONNX file, or zoo:NAME for a built-in network
    model: PathBuf,
    /// A pimsim-nn config file, or the name of a built-in chip such as mesh64
    #[arg(long)]
    target: PathBuf,
    /// Samples to take quantisation scales from [default: seeded inputs]
    #[arg(long, value_name = "X.npy")]
    calibration: Option<PathBuf>,
    /// Run the emitted program on these samples, or on N seeded ones, and check its outputs
    #[arg(long, value_name = "X.npy|seeded:N")]
    verify: Option<PathBuf>,
    /// The number of pipeline stages [default: auto]
    #[arg(long, value_name = "N|auto")]
    stages: Option<Parsed<Stages>>,
    /// How many candidates the search keeps in each round [default: 4]
    #[arg(long, value_name = "N")]
    beam_width: Option<u32>,
    /// The most cost evaluations that the search may spend [default: 400]
    #[arg(long, value_name = "N")]
    evaluation_budget: Option<u32>,
    /// How much better a candidate must be to displace an earlier one [default: 0.01]
    #[arg(long, value_name = "FRACTION")]
    selection_margin: Option<f64>,
    /// How data moves between cores [default: auto]
    #[arg(long, value_name = "auto|global|direct")]
    transfers: Option<Parsed<Transfers>>,
    /// Also report the cost with free synchronisation, and leave it out of the program, which may then be wrong
    #[arg(long)]
    #[serde(default)]
    sync_ablation: bool,
    /// Report the time and IR size of each lowering pass
    #[arg(long)]
    #[serde(default)]
    lowering_times: bool,
    /// Write the IR after each pass
    #[arg(long)]
    #[serde(default)]
    dump_ir: bool,
    /// Write the dataflow graph as DOT and JSON
    #[arg(long)]
    #[serde(default)]
    dataflow: bool,
    /// Write the critical cycle
    #[arg(long)]
    #[serde(default)]
    critical_cycle: bool,
    /// Change a limit, such as model_bytes=8GiB
    #[arg(long, env = "KILN_LIMITS", value_name = "NAME=N,...", value_delimiter = ',', value_parser = limit)]
    #[serde(default, deserialize_with = "limits")]
    limits: Vec<(String, u64)>,
}

/// A count, or none for `auto`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stages(pub Option<NonZeroU32>);

impl FromStr for Stages {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self(None)),
            _ => Ok(Self(Some(
                text.parse()
                    .map_err(|_| "write auto, or a number from 1 up")?,
            ))),
        }
    }
}

fn limit(text: &str) -> Result<(String, u64), String> {
    let (name, value) = values::pair(text)?;
    Ok((name, value.parse::<ByteSize>()?.0))
}

pub(super) fn limits<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<(String, u64)>, D::Error> {
    let table = BTreeMap::<String, Parsed<ByteSize>>::deserialize(deserializer)?;
    Ok(table
        .into_iter()
        .map(|(name, value)| (name, value.0.as_u64()))
        .collect())
}

impl Args {
    pub fn prepare(self, formats: &PimFormats) -> Result<Run> {
        Run::new(
            self.pipeline.into_draft(Path::new(""), formats)?,
            self.scheduling,
            self.out,
        )
    }
}

impl Pipeline {
    /// Finds and hashes every file that the job needs. Relative paths start at `folder`.
    pub(super) fn into_draft(self, folder: &Path, formats: &PimFormats) -> Result<Draft> {
        let mut files = Files::new(folder, formats);
        let limits = self.limits.into_iter().collect();
        let spec = PipelineSpec {
            target: Some(files.target(&self.target)?),
            model: Some(files.model(&self.model, &limits)?),
            calibration: self
                .calibration
                .map(|path| files.inputs.add(&folder.join(path)))
                .transpose()?,
            verify: self
                .verify
                .map(|samples| files.verify(&samples))
                .transpose()?,
            options: Some(PipelineOptions {
                stages: self
                    .stages
                    .and_then(|Parsed(Stages(count))| count)
                    .map(u32::from),
                beam_width: self.beam_width,
                evaluation_budget: self.evaluation_budget,
                selection_margin: self.selection_margin,
                transfers: self
                    .transfers
                    .map_or(Transfers::Auto, |choice| choice.0)
                    .into(),
                sync_ablation: self.sync_ablation,
                lowering_times: self.lowering_times,
                dump_ir: self.dump_ir,
                dataflow: self.dataflow,
                critical_cycle: self.critical_cycle,
                limits,
            }),
            refusal_is_result: false,
        };
        let short = |path: &Path| {
            format!(
                "{:.30}",
                path.file_name().unwrap_or_default().to_string_lossy()
            )
        };
        let name = format!("{} on {}", short(&self.model), short(&self.target))
            .replace(char::is_control, " ");
        Ok(Draft {
            request: JobRequest {
                name,
                ..JobRequest::new(spec)
            },
            inputs: files.inputs,
            occasional_files: OCCASIONAL_FILES,
        })
    }
}

/// Turns the paths that a user wrote into the parts of a spec, and gathers their files.
pub(super) struct Files<'a> {
    pub folder: &'a Path,
    pub formats: &'a PimFormats,
    pub inputs: Inputs,
}

impl<'a> Files<'a> {
    pub fn new(folder: &'a Path, formats: &'a PimFormats) -> Self {
        Self {
            folder,
            formats,
            inputs: Inputs::default(),
        }
    }

    pub fn model(&mut self, given: &Path, limits: &BTreeMap<String, u64>) -> Result<Model> {
        if let Some(name) = values::after("zoo:", given) {
            let name = values::one_of(self.formats.zoo, name).unwrap_or(name);
            if !self.formats.zoo.contains(&name) {
                let known = self.formats.zoo.join(", ");
                return Err(Error::file(
                    given,
                    format_args!("the zoo has no such network; choose from {known}"),
                ));
            }
            return Ok(Model::Zoo(name.to_owned()));
        }
        let path = self.folder.join(given);
        let file = Some(self.inputs.add(&path)?);
        let beside = |name: PathBuf| {
            self.inputs
                .add_as(&path.with_file_name(&name), &name.to_string_lossy())
        };
        let external_data = (self.formats.external_data)(&path, limits)?
            .into_iter()
            .map(beside);
        Ok(Model::Onnx(OnnxModel {
            file,
            external_data: external_data.collect::<Result<_>>()?,
        }))
    }

    pub fn target(&mut self, given: &Path) -> Result<Target> {
        if let Some(name) = values::one_of(self.formats.builtin_targets, &given.to_string_lossy()) {
            return Ok(Target::BuiltinTarget(name.to_owned()));
        }
        let path = self.folder.join(given);
        values::require_target_file(&path, self.formats.builtin_targets)?;
        let config = Some(self.inputs.add(&path)?);
        let noc = Some(self.inputs.add(&(self.formats.noc_file)(&path)?)?);
        Ok(Target::TargetFiles(TargetFiles { config, noc }))
    }

    pub fn verify(&mut self, given: &Path) -> Result<Verify> {
        match values::after("seeded:", given) {
            Some(count) => count
                .parse()
                .map(Verify::VerifySeeded)
                .map_err(|_| Error::file(given, "write the number of samples, as in seeded:4")),
            None => self
                .inputs
                .add(&self.folder.join(given))
                .map(Verify::VerifySamples),
        }
    }
}
