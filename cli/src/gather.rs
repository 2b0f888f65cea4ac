//! `kiln gather`, and the `[gather]` table of a job file, which has the same keys.

pub mod bench;

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_proto::v1::feature_table::Source;
use kiln_proto::v1::{DatasetFile, FeatureTable, GatherMode, GatherSpec};
use serde::Deserialize;
use serde_json::Value;

use crate::formats::{Formats, GatherInputs};
use crate::measured::word;
use crate::run::{Draft, Run};
use crate::scheduling::Scheduling;
use crate::text::short;
use crate::values::Parsed;
use kiln_client::{Error, Inputs, Result};

const DATASET_PREFIX: &str = "dataset:";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    gather: Gather,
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
    /// The most indices to accept [default: 1000000000]
    #[arg(long, env = "KILN_MAX_INDICES", value_name = "N")]
    pub max_indices: Option<u64>,
    /// The largest output to accept [default: 64GiB]
    #[arg(long, env = "KILN_MAX_OUTPUT", value_name = "SIZE")]
    pub max_output: Option<Parsed<ByteSize>>,
}

impl Args {
    pub fn prepare(self, formats: &Formats) -> Result<Run> {
        let Self {
            gather,
            out,
            scheduling,
        } = self;
        let place = out.map(|path| ("rows.npy", path));
        Run::new(gather.into_draft(Path::new(""), formats)?, scheduling, None)?
            .placing(Vec::from_iter(place))
    }
}

impl Gather {
    /// Relative paths start at `folder`.
    pub(crate) fn into_draft(self, folder: &Path, formats: &Formats) -> Result<Draft> {
        let local = dataset(&self.features)?
            .is_none()
            .then(|| folder.join(&self.features));
        (formats.check_gather)(GatherInputs {
            table: local.as_deref(),
            index: &folder.join(&self.index),
            max_indices: self.max_indices,
            max_output_bytes: bytes(self.max_output),
        })?;
        let mut inputs = Inputs::default();
        let spec = GatherSpec {
            index: Some(inputs.add(&folder.join(&self.index))?),
            table: Some(table(&self.features, folder, &mut inputs)?),
            mode: self.mode.map_or(GatherMode::Auto, |mode| mode.0).into(),
            pread: self.pread,
            gap_bytes: bytes(self.gap),
            max_indices: self.max_indices,
            max_output_bytes: bytes(self.max_output),
        };
        let name = format!("{}[{}]", short(&self.features), short(&self.index));
        Ok(Draft::new(&name, spec, inputs))
    }
}

fn bytes(size: Option<Parsed<ByteSize>>) -> Option<u64> {
    size.map(|size| size.0.as_u64())
}

fn dataset(given: &Path) -> Result<Option<DatasetFile>> {
    let Some(rest) = given
        .to_str()
        .and_then(|text| text.strip_prefix(DATASET_PREFIX))
    else {
        return Ok(None);
    };
    let advice = "name a file in the dataset, as in dataset:NAME/PATH";
    let (name, path) = rest
        .split_once('/')
        .ok_or_else(|| Error::file(given, advice))?;
    Ok(Some(DatasetFile {
        name: name.to_owned(),
        path: path.to_owned(),
    }))
}

fn table(given: &Path, folder: &Path, inputs: &mut Inputs) -> Result<FeatureTable> {
    let source = Some(match dataset(given)? {
        Some(file) => Source::Dataset(file),
        None => Source::File(inputs.add(&folder.join(given))?),
    });
    Ok(FeatureTable { source })
}

/// The lines that sum up a gather.
pub(crate) fn summary_rows(summary: &Value) -> Vec<(String, String)> {
    let text = |key| word(summary, key);
    let count = |key: &str| summary[key].as_u64().unwrap_or(0);
    if summary["shape"].is_null() {
        return Vec::new();
    }
    let shape = summary["shape"].to_string().replace(',', ", ");
    let size = ByteSize(count("bytes"));
    let mut rows = vec![("result", format!("{shape} of {}, {size}", text("dtype")))];
    if let cached @ 1.. = count("cached_rows") {
        rows.push(("mmap", format!("{cached} rows were in the page cache")));
    }
    if let requests @ 1.. = count("requests") {
        let size = ByteSize(count("bytes_read"));
        rows.push(("engine", text("reads").to_owned()));
        rows.push(("requests", format!("{requests}, for {size}")));
    }
    let owned = |(key, value): (&str, String)| (key.to_owned(), value);
    rows.into_iter().map(owned).collect()
}
