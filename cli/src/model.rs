//! `kiln bench model`, and the `[model]` table of a job file, which has the same keys.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_proto::time;
use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{Backend, ModelSpec, model_spec, pipeline_spec};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::formats::Formats;
use crate::limits::PimLimits;
use crate::measured::{self, number, rounded, word};
use crate::pim_files::Files;
use crate::run::{Draft, Run};
use crate::scheduling::Scheduling;
use crate::values::{self, Parsed};
use kiln_client::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    bench: ModelBench,
    /// A folder for the outputs, and for every inference's time
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scheduling: Scheduling,
}

#[derive(Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelBench {
    /// An ONNX file, or zoo:NAME for a built-in network
    model: PathBuf,
    /// tract, ONNX Runtime, or Kiln's compiler and simulator [default: portable]
    #[arg(long, value_name = "portable|onnxruntime|pim")]
    backend: Option<Parsed<Backend>>,
    /// Samples to run; .npz for several inputs [default: those of --calibration, or 4 seeded ones]
    #[arg(long, value_name = "X.npy")]
    inputs: Option<PathBuf>,
    /// The right outputs for them [default: another back end's]
    #[arg(long, value_name = "Y.npy")]
    reference: Option<PathBuf>,
    /// The largest relative error that passes [default: 0.001; 0.02 for float16; 0.2 for int8 and pim]
    #[arg(long, value_name = "FRACTION")]
    tolerance: Option<f64>,
    /// The size of a named dimension; repeatable [default: 1 for an input's first]
    #[arg(long, value_name = "NAME=N", value_parser = dimension)]
    #[serde(default, deserialize_with = "dimensions")]
    dim: Vec<(String, u32)>,
    /// Threads of ONNX Runtime [default: 1]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU32>,
    /// Rounds that are not timed [default: 1]
    #[arg(long, value_name = "N")]
    warmup: Option<u32>,
    /// Those that are [default: 10]
    #[arg(long, value_name = "N")]
    repeats: Option<NonZeroU32>,
    /// A round runs the model until this has passed [default: 200ms]
    #[arg(long, value_name = "DURATION")]
    round_time: Option<Parsed<humantime::Duration>>,
    /// For pim: a pimsim-nn config file, or a built-in chip [default: mesh64]
    #[arg(long)]
    target: Option<PathBuf>,
    /// For pim: samples to take quantisation scales from [default: the inputs]
    #[arg(long, value_name = "X.npy|seeded")]
    calibration: Option<PathBuf>,
    /// For pim: the largest error of an output or channel that passes, over its spread [default: 0.4]
    #[arg(long, value_name = "FRACTION")]
    max_error: Option<f64>,
    #[command(flatten)]
    #[serde(default)]
    pub limits: PimLimits,
}

fn dimension(text: &str) -> Result<(String, u32), &'static str> {
    let (name, size) = values::pair(text)?;
    Ok((
        name,
        size.parse()
            .map_err(|_| "the size must be a whole number")?,
    ))
}

fn dimensions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, u32)>, D::Error> {
    Ok(Vec::from_iter(BTreeMap::deserialize(deserializer)?))
}

impl Args {
    pub fn prepare(self, formats: &Formats) -> Result<Run> {
        Run::new(
            self.bench.into_draft(Path::new(""), formats)?,
            self.scheduling,
            self.out,
        )
    }
}

impl ModelBench {
    /// Relative paths start at `folder`.
    pub(crate) fn into_draft(self, folder: &Path, formats: &Formats) -> Result<Draft> {
        let mut files = Files::new(folder, formats);
        let backend = self.backend.map_or(Backend::Portable, |backend| backend.0);
        let limits = self.limits.by_name();
        let model = match files.model(&self.model, &limits)? {
            pipeline_spec::Model::Onnx(onnx) => model_spec::Model::Onnx(onnx),
            pipeline_spec::Model::Zoo(name) => model_spec::Model::Zoo(name),
        };
        let target = match self.target.map(|given| files.target(&given)).transpose()? {
            Some(pipeline_spec::Target::TargetFiles(files)) => {
                Some(model_spec::Target::TargetFiles(files))
            }
            Some(pipeline_spec::Target::BuiltinTarget(name)) => {
                Some(model_spec::Target::BuiltinTarget(name))
            }
            Some(pipeline_spec::Target::MeshTarget(_) | pipeline_spec::Target::TableTarget(_))
            | None => None,
        };
        let (calibration, seeded_calibration) = files.calibration(self.calibration.as_deref())?;
        let mut add = |given: Option<PathBuf>| {
            given
                .map(|path| files.inputs.add(&folder.join(path)))
                .transpose()
        };
        let spec = ModelSpec {
            model: Some(model),
            folder: measured::folder_of(&folder.join(&self.model)),
            backend: backend.into(),
            inputs: add(self.inputs)?,
            reference: add(self.reference)?,
            tolerance: self.tolerance,
            dims: self.dim.into_iter().collect(),
            threads: measured::count(self.threads),
            warmup: self.warmup,
            repeats: measured::count(self.repeats),
            round_time: self.round_time.map(|given| time::to_wire(given.0.into())),
            target,
            calibration,
            seeded_calibration,
            max_error: self.max_error,
            limits,
        };
        let name = self.model.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("{name:.48} on {backend}");
        Ok(Draft::new(&name, Kind::Model(spec.into()), files.inputs))
    }
}

pub(crate) fn summary_rows(summary: &Value) -> Vec<(String, String)> {
    if summary.is_null() {
        return Vec::new();
    }
    let (agreement, simulated) = (&summary["agreement"], summary["simulated"] == true);
    let [p50, p90, p99] =
        ["p50", "p90", "p99"].map(|key| rounded(number(&summary["latency_ms"], key)));
    let (latency, rounds, of_chip, of_compiler) = match simulated {
        true => (
            format!("{p50} ms, simulated"),
            String::new(),
            ", simulated",
            ", of the compiler",
        ),
        false => (
            format!(
                "p50 {p50} ms, p90 {p90} ms, p99 {p99} ms, over {} inferences",
                summary["inferences"]
            ),
            measured::spread(&summary["rounds_ms"], "ms"),
            "",
            "",
        ),
    };
    let memory = ByteSize(summary["peak_memory_bytes"].as_u64().unwrap_or(0));
    let [model, precision, backend] =
        ["model", "precision", "backend"].map(|key| word(summary, key));
    let rows = [
        ("model", format!("{model}, in {precision} on {backend}")),
        (
            "load time",
            format!(
                "{} s{of_compiler}",
                rounded(number(summary, "load_seconds"))
            ),
        ),
        ("latency", latency),
        ("rounds", rounds),
        (
            "throughput",
            format!(
                "{} a second{of_chip}",
                rounded(number(summary, "inferences_per_second"))
            ),
        ),
        ("peak memory", format!("{memory}{of_compiler}")),
        (
            "agreement",
            if agreement.is_null() {
                "not checked: this is a timing study; give --inputs X.npy to check the outputs"
                    .into()
            } else {
                format!(
                    "relative error {:.1e} from {}; the same top-1 in {} of {} samples",
                    number(agreement, "relative_error"),
                    word(summary, "reference"),
                    agreement["same_top_1"],
                    agreement["samples"]
                )
            },
        ),
    ];
    measured::with_setting(rows, summary)
}
