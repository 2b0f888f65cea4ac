//! `kiln bench model`, and the `[model]` table of a job file, which has the same keys.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_proto::kinds::model::{Agreement, Latency, Summary, Timing};
use kiln_proto::v1::{Backend, ModelSpec, model_spec, pipeline_spec};
use kiln_report::figures::rounded;
use serde::Deserialize;

use crate::benchmark;
use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::draft::{Draft, JobFileContext};
use crate::limits::PimLimits;
use crate::pim_files::Files;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use crate::values::{self, Parsed};
use kiln_client::Result;

impl Command for ModelSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::bench::<Args>(
        "model",
        "Measure an ONNX model on one back end, and check its outputs",
    ));

    type Table = ModelBench;

    fn draft(mut table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        table.limits.fall_back_on(file.limits);
        table.into_draft(file.folder())
    }

    fn present(summary: Summary) -> Presentation {
        let rate = summary
            .timing
            .as_ref()
            .map(|timing| timing.inferences_per_second);
        Presentation::of(rows(&summary)).with_headline("inferences_per_second", rate)
    }
}

#[derive(Debug, clap::Args)]
struct Args {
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
    #[arg(long, value_name = "NAME=N", value_parser = values::dimension)]
    #[serde(default, deserialize_with = "values::table")]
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

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        Run::new(
            self.bench.into_draft(Path::new(""))?,
            self.scheduling,
            self.out,
        )
        .map(Some)
    }
}

impl ModelBench {
    /// Relative paths start at `folder`.
    pub(super) fn into_draft(self, folder: &Path) -> Result<Draft> {
        let mut files = Files::new(folder);
        let backend = self.backend.map_or(Backend::Portable, |backend| backend.0);
        let limits = self.limits.by_name();
        let model = match files.model(&self.model, &limits)? {
            pipeline_spec::Model::Onnx(onnx) => model_spec::Model::Onnx(onnx),
            pipeline_spec::Model::Zoo(name) => model_spec::Model::Zoo(name),
        };
        let target = match self
            .target
            .map(|given| files.target(&given, false))
            .transpose()?
        {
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
            folder: benchmark::folder_of(&folder.join(&self.model)),
            backend: backend.into(),
            inputs: add(self.inputs)?,
            reference: add(self.reference)?,
            tolerance: self.tolerance,
            dims: values::distinct_dimensions(self.dim)?,
            threads: benchmark::count(self.threads),
            warmup: self.warmup,
            repeats: benchmark::count(self.repeats),
            round_time: values::wire_duration(self.round_time),
            target,
            calibration,
            seeded_calibration,
            max_error: self.max_error,
            limits,
        };
        let name = self.model.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("{name:.48} on {backend}");
        Ok(Draft::new(&name, spec, files.inputs))
    }
}

fn rows(summary: &Summary) -> Vec<(&'static str, String)> {
    let Summary {
        model,
        precision,
        backend,
        simulated,
        ..
    } = summary;
    let of_compiler = if *simulated { ", of the compiler" } else { "" };
    let (seconds, memory) = (
        rounded(summary.load_seconds),
        ByteSize(summary.peak_memory_bytes),
    );
    let mut rows = vec![
        ("model", format!("{model}, in {precision} on {backend}")),
        ("load time", format!("{seconds} s{of_compiler}")),
    ];
    rows.extend(
        summary
            .timing
            .iter()
            .flat_map(|timing| timing_rows(timing, *simulated)),
    );
    rows.push(("peak memory", format!("{memory}{of_compiler}")));
    let agreement = match (&summary.agreement, &summary.reference) {
        (
            Some(Agreement {
                relative_error,
                same_top_1,
                samples,
                ..
            }),
            Some(reference),
        ) => format!(
            "relative error {relative_error:.1e} from {reference}; the same top-1 in {same_top_1} of {samples} samples"
        ),
        _ => "not checked: this is a timing study; give --inputs X.npy to check the outputs".into(),
    };
    rows.push(("agreement", agreement));
    rows.extend(benchmark::setting(&summary.versions, &summary.machine));
    rows
}

fn timing_rows(timing: &Timing, simulated: bool) -> Vec<(&'static str, String)> {
    let Latency { p50, p90, p99, .. } = timing.latency_ms;
    let [p50, p90, p99, rate] = [p50, p90, p99, timing.inferences_per_second].map(rounded);
    if simulated {
        return vec![
            ("latency", format!("{p50} ms, simulated")),
            ("throughput", format!("{rate} a second, simulated")),
        ];
    }
    let count = timing.inferences;
    vec![
        (
            "latency",
            format!("p50 {p50} ms, p90 {p90} ms, p99 {p99} ms, over {count} inferences"),
        ),
        ("rounds", benchmark::spread(&timing.rounds_ms, "ms")),
        ("throughput", format!("{rate} a second")),
    ]
}
