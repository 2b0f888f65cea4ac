//! `kiln gather`, and the `[gather]` table of a job file, which has the same keys.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_gather::{IndexFile, NpyFile, Selection};
use kiln_proto::kinds::gather::{ROWS_FILE, Summary};
use kiln_proto::v1::feature_table::Source;
use kiln_proto::v1::{DatasetFile, FeatureTable, GatherMode, GatherSpec};
use serde::Deserialize;

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::draft::{Draft, JobFileContext};
use crate::limits::GatherLimits;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use crate::text::short;
use crate::values::{self, Parsed, bytes};
use kiln_client::{Error, Inputs, Result};

impl Command for GatherSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "gather",
        "Read rows from a .npy table: numpy.load(FEATURES)[index]",
    ));

    type Table = Gather;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        table.into_draft(file.folder(), file.limits.gather)
    }

    fn present(summary: Summary) -> Presentation {
        let (shape, size) = (summary.shape, ByteSize(summary.bytes));
        let mut rows = vec![("result", format!("{shape:?} of {}, {size}", summary.dtype))];
        if let cached @ 1.. = summary.cached_rows {
            rows.push(("mmap", format!("{cached} rows were in the page cache")));
        }
        if let requests @ 1.. = summary.requests {
            rows.push(("engine", summary.reads));
            rows.push((
                "requests",
                format!("{requests}, for {}", ByteSize(summary.bytes_read)),
            ));
        }
        Presentation::of(rows)
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    gather: Gather,
    #[command(flatten)]
    limits: GatherLimits,
    /// The file for the rows
    #[arg(long, value_name = "OUT.npy", required_unless_present = "detach")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scheduling: Scheduling,
}

#[derive(Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Gather {
    /// The table: a .npy file, or dataset:NAME/PATH for one that workers have
    features: PathBuf,
    /// A .npy file of integers
    index: PathBuf,
    /// How to use the worker's page cache [default: auto]
    #[arg(long, value_name = "auto|direct|cached")]
    mode: Option<Parsed<GatherMode>>,
    /// Use the pread engine even where io_uring works
    #[arg(long)]
    #[serde(default)]
    pread: bool,
    /// The most unwanted bytes to read in order to save a request [default: 16KiB]
    #[arg(long, value_name = "SIZE")]
    gap: Option<Parsed<ByteSize>>,
    #[arg(skip)]
    max_indices: Option<u64>,
    #[arg(skip)]
    max_output: Option<Parsed<ByteSize>>,
    /// Stands for a local table that is not to be uploaded.
    #[arg(skip)]
    #[serde(skip)]
    in_place: Option<DatasetFile>,
}

/// The dataset that holds a table which is read in place.
const LOCAL: &str = "local";

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        let draft = self.gather.into_draft(Path::new(""), self.limits)?;
        let place = self.out.map(|path| (ROWS_FILE, path));
        Run::new(draft, self.scheduling, None)?
            .placing(Vec::from_iter(place))
            .map(Some)
    }

    fn read_in_place(&mut self) -> Option<(String, PathBuf)> {
        let given = &self.gather.features;
        if !self.scheduling.allows_own_worker() || !matches!(values::dataset(given), Ok(None)) {
            return None;
        }
        let real = given.canonicalize().ok()?;
        let (folder, name) = real.to_str()?.rsplit_once('/')?;
        self.gather.in_place = Some(DatasetFile {
            name: LOCAL.to_owned(),
            path: name.to_owned(),
        });
        Some((LOCAL.to_owned(), format!("{folder}/").into()))
    }
}

impl Gather {
    /// Relative paths start at `folder`.
    fn into_draft(self, folder: &Path, limits: GatherLimits) -> Result<Draft> {
        let max_indices = self.max_indices.or(limits.max_indices);
        let max_output_bytes = bytes(self.max_output.or(limits.max_output));
        let local = values::dataset(&self.features)?
            .is_none()
            .then(|| folder.join(&self.features));
        let limits = kiln_gather::GatherLimits::changed(max_indices, max_output_bytes);
        check(local.as_deref(), &folder.join(&self.index), limits)
            .map_err(|error| Error::BadInput(error.to_string()))?;
        let mut inputs = Inputs::default();
        let spec = GatherSpec {
            index: Some(inputs.add(&folder.join(&self.index))?),
            table: Some(match self.in_place {
                Some(file) => {
                    inputs.protect(&self.features);
                    FeatureTable {
                        source: Some(Source::Dataset(file)),
                    }
                }
                None => table(&self.features, folder, &mut inputs)?,
            }),
            mode: self.mode.map_or(GatherMode::Auto, |mode| mode.0).into(),
            pread: self.pread,
            gap_bytes: bytes(self.gap),
            max_indices,
            max_output_bytes,
        };
        let name = format!("{}[{}]", short(&self.features), short(&self.index));
        Ok(Draft::new(&name, spec, inputs))
    }
}

/// What can be checked before a large table is hashed and uploaded. One in a dataset is not here.
fn check(
    table: Option<&Path>,
    index: &Path,
    limits: kiln_gather::GatherLimits,
) -> kiln_gather::Result<()> {
    let table = table.map(NpyFile::open).transpose()?;
    let index = IndexFile::new(NpyFile::open(index)?)?;
    match table {
        Some(table) => Selection::new(table, index, limits).map(drop),
        None => limits.admit(&index),
    }
}

pub(crate) fn table(given: &Path, folder: &Path, inputs: &mut Inputs) -> Result<FeatureTable> {
    let source = Some(match values::dataset(given)? {
        Some(file) => Source::Dataset(file),
        None => {
            let path = folder.join(given);
            // A file that is there can only be refused for its size.
            Inputs::check(&path).map_err(|error| match error {
                Error::BadInput(cause) if path.is_file() => {
                    Error::BadInput(format!("{cause}; give workers its folder with --datasets"))
                }
                other => other,
            })?;
            Source::File(inputs.add(&path)?)
        }
    });
    Ok(FeatureTable { source })
}
