//! `kiln bench gather`, and the `[gather_bench]` table of a job file, which has the same keys.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_proto::kinds::gather_bench::{Case, Summary};
use kiln_proto::v1::gather_bench_spec::Table;
use kiln_proto::v1::{GatherBenchSpec, GatherEngine, GeneratedTable, IndexDistribution};
use serde::Deserialize;

use super::gather::table;
use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::draft::{Draft, JobFileContext};
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use crate::values::{Parsed, bytes};
use crate::{benchmark, text};
use kiln_client::{Error, Inputs, Result};

impl Command for GatherBenchSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::bench::<Args>(
        "gather",
        "Measure how fast a worker's storage serves scattered rows",
    ));

    type Table = GatherBench;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        table.into_draft(file.folder())
    }

    fn present(summary: Summary) -> Presentation {
        let table = text::titled_table(TITLES, summary.cases.iter().map(row));
        let setting = format!(
            "{} batches of {} indices, page cache {}",
            summary.batches, summary.indices, summary.page_cache
        );
        let lines = [setting.as_str()].into_iter().chain(table.lines());
        Presentation::of(lines.map(|line| ("", line.to_owned())))
            .with_headline("rows_per_second", Some(summary.rows_per_second))
    }

    fn empty_table() -> Option<GatherBench> {
        Some(GatherBench::default())
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    bench: GatherBench,
    #[command(flatten)]
    scheduling: Scheduling,
}

#[derive(Debug, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GatherBench {
    /// A .npy file, or dataset:NAME/PATH [default: random bytes in the worker's scratch folder]
    features: Option<PathBuf>,
    /// The size of that random table [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    table_size: Option<Parsed<ByteSize>>,
    /// The sizes of its rows [default: 400,512,4KiB]
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',')]
    row_sizes: Vec<Parsed<ByteSize>>,
    /// Any of uniform and zipf [default: both]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    distributions: Vec<Parsed<IndexDistribution>>,
    /// Any of auto, io_uring, pread and baseline [default: io_uring,pread,baseline; with --warm, auto]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    engines: Vec<Parsed<GatherEngine>>,
    /// Indices in each batch [default: 10000]
    #[arg(long, value_name = "N")]
    indices: Option<u32>,
    /// Batches in each case [default: 10]
    #[arg(long, value_name = "N")]
    batches: Option<u32>,
    /// Read the table into the page cache first, instead of evicting it before each batch
    #[arg(long)]
    warm: bool,
    /// The most unwanted bytes to read in order to save a request [default: 16KiB]
    #[arg(long, value_name = "SIZE")]
    gap: Option<Parsed<ByteSize>>,
    /// The seed of the indices
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
}

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        Run::new(self.bench.into_draft(Path::new(""))?, self.scheduling, None).map(Some)
    }
}

fn chosen<T: Copy, U>(given: &[Parsed<T>], usual: &[T], wire: fn(T) -> U) -> Vec<U> {
    match given {
        [] => usual.iter().copied().map(wire).collect(),
        _ => given.iter().map(|choice| wire(choice.0)).collect(),
    }
}

impl GatherBench {
    /// A relative path starts at `folder`.
    fn into_draft(self, folder: &Path) -> Result<Draft> {
        use GatherEngine::{Auto, Baseline, IoUring, Pread};
        use IndexDistribution::{Uniform, Zipf};

        let mut inputs = Inputs::default();
        let table = match &self.features {
            Some(given) if self.table_size.is_some() || !self.row_sizes.is_empty() => {
                let problem = "a table has its own sizes; leave out table_size and row_sizes";
                return Err(Error::file(given, problem));
            }
            Some(given) => Table::Existing(table(given, folder, &mut inputs)?),
            None => Table::Generated(GeneratedTable {
                bytes: bytes(self.table_size).unwrap_or(1 << 30),
                row_bytes: chosen(&self.row_sizes, &[400, 512, 4096].map(ByteSize), |size| {
                    size.0
                }),
            }),
        };
        let engines: &[_] = if self.warm {
            &[Auto]
        } else {
            &[IoUring, Pread, Baseline]
        };
        let spec = GatherBenchSpec {
            table: Some(table),
            folder: (self.features.as_ref())
                .map(|given| benchmark::folder_of(&folder.join(given)))
                .unwrap_or_default(),
            distributions: chosen(&self.distributions, &[Uniform, Zipf], i32::from),
            engines: chosen(&self.engines, engines, i32::from),
            indices: self.indices.unwrap_or(10_000),
            batches: self.batches.unwrap_or(10),
            warm: self.warm,
            seed: self.seed,
            gap_bytes: bytes(self.gap),
        };
        Ok(Draft::new("", spec, inputs))
    }
}

const TITLES: [&str; 10] = [
    "ROW",
    "INDICES",
    "ENGINE",
    "ROWS/S",
    "MB/S",
    "REQUESTS",
    "READ/USED",
    "P50 MS",
    "P90 MS",
    "P99 MS",
];

fn row(case: &Case) -> [String; 10] {
    let engine = match (&case.engine, &case.served_by) {
        (asked, ran) if asked == ran || *asked == GatherEngine::Baseline.to_string() => {
            asked.clone()
        }
        (asked, ran) => format!("{asked} ({ran})"),
    };
    [
        format!("{} B", case.row_bytes),
        case.distribution.clone(),
        engine,
        format!("{:.0}", case.rows_per_second),
        format!("{:.1}", case.mb_per_second),
        case.requests.to_string(),
        format!("{:.2}", case.read_amplification),
        format!("{:.2}", case.p50_ms),
        format!("{:.2}", case.p90_ms),
        format!("{:.2}", case.p99_ms),
    ]
}
