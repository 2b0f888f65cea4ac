//! The `gather` runner: from a spec to a file of rows.

use std::fs::File;
use std::time::Instant;

use bytesize::ByteSize;
use kiln_gather::{Engine, GatherLimits, IndexFile, Mode, NpyFile, Options, Pool, Selection};
use kiln_proto::Invalid;
use kiln_proto::kinds::gather::{ROWS_FILE, Summary};
use kiln_proto::v1::{
    DatasetFile, Failure, FailureClass, FeatureTable, GatherMode, GatherSpec, LogLevel,
};

use crate::context::Context;
use crate::datasets::Pinned;
use crate::runner::{Runner, Step};

/// For rows on their way to the output, unless the job's limit calls for less.
const WINDOW_MEMORY: ByteSize = ByteSize::mib(512);

impl Runner for GatherSpec {
    const ENGINE_VERSION: &'static str = kiln_gather::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let table = Located::find(self.required_table()?, context)?;
        let index = Located::input(self.index_input()?, context);
        gather(self, &table, &index, context).map_err(failure)
    }
}

fn gather(
    spec: &GatherSpec,
    table: &Located,
    index: &Located,
    context: &Context,
) -> kiln_gather::Result<Step<Summary>> {
    let (table, index) = (table.open()?, IndexFile::new(index.open()?)?);
    let selection = Selection::new(
        table,
        index,
        GatherLimits::changed(spec.max_indices, spec.max_output_bytes),
    )?;
    let header = selection.output().clone();
    let mode = match spec.mode() {
        GatherMode::Unspecified | GatherMode::Auto => Mode::Auto,
        GatherMode::Direct => Mode::Direct,
        GatherMode::Cached => Mode::Cached,
    };
    let memory = WINDOW_MEMORY.0.min(context.memory_limit.0 / 3);
    let pool = Pool::new(Options {
        spare_bytes: memory as usize,
        engine: if spec.pread {
            Engine::Pread
        } else {
            Engine::IoUring
        },
        ..options(spec.gap_bytes)
    })?;

    let start = Instant::now();
    let sink =
        File::create(context.outputs().join(ROWS_FILE)).map_err(kiln_gather::Error::Write)?;
    let progress = |done, total| context.progress("gathering", done, total);
    let (route, stats) = selection.save(&pool, mode, memory, sink, progress)?;
    let took = format!("gathered {} rows in {:.2?}", stats.rows, start.elapsed());
    context.log(LogLevel::Info, took);

    Ok(Step::success(Summary {
        dtype: header.dtype.to_string(),
        bytes: header.data_bytes().unwrap_or_default(),
        shape: header.shape,
        engine: route.served_by(&stats),
        reads: route.to_string(),
        direct_alignment: route.direct_alignment,
        fallback: route.fallback,
        rows: stats.rows,
        cached_rows: stats.cached_rows,
        requests: stats.requests,
        bytes_read: stats.bytes_read,
    }))
}

pub(crate) fn options(gap_bytes: Option<u64>) -> Options {
    let usual = Options::default();
    Options {
        gap: gap_bytes.unwrap_or(usual.gap),
        ..usual
    }
}

/// The gather engine's error, with its class.
pub fn failure(error: kiln_gather::Error) -> Failure {
    use kiln_gather::Error::*;
    let class = match error {
        Invalid { .. } | OutOfRange { .. } => FailureClass::BadInput,
        Read { .. } | Write(_) => FailureClass::Storage,
        Memory(_) => FailureClass::OutOfMemory,
        Start(_) => FailureClass::Crash,
        Bug(_) => FailureClass::Deterministic,
    };
    Failure::new(class, error)
}

/// A file on this worker, and the name that its submitter knows it by.
pub(crate) struct Located {
    path: std::path::PathBuf,
    name: String,
    _pinned: Option<Pinned>,
}

impl Located {
    pub(crate) fn find(table: &FeatureTable, context: &Context) -> Result<Self, Failure> {
        match (table.input()?, table.dataset()) {
            (Some(input), _) => Ok(Self::input(input, context)),
            (None, Some(file)) => Self::in_dataset(file, context),
            (None, None) => Err(Invalid::missing("table").into()),
        }
    }

    fn input(input: kiln_proto::Input, context: &Context) -> Self {
        let name = input.path.file_name().unwrap_or_default();
        Self {
            name: name.to_string_lossy().into_owned(),
            path: context.inputs().join(&input.path),
            _pinned: None,
        }
    }

    fn in_dataset(file: &DatasetFile, context: &Context) -> Result<Self, Failure> {
        let pinned = Pinned::in_dataset(file, &context.datasets)?;
        Ok(Self {
            path: pinned.path(),
            name: file.to_string(),
            _pinned: Some(pinned),
        })
    }

    pub(crate) fn open(&self) -> kiln_gather::Result<NpyFile> {
        NpyFile::open_as(&self.path, &self.name)
    }
}
