//! An ONNX model, read from a file or from memory but not yet imported.

pub(crate) mod external;
mod sniff;

use std::fs;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::bytes::Bytes;

use crate::error::{Result, refuse};
use crate::graph::Graph;
use crate::{ErrorKind, ImportError, Limits, onnx};

const OLDEST_OPSET: i64 = 9;

/// Imports the ONNX file at `path`.
pub fn import(path: &Path, limits: &Limits) -> Result<Graph> {
    Model::open(path, limits)?.import(limits)
}

/// The files that hold the external data of the model at `path`, relative to its folder.
///
/// Each exists and lies within that folder. A copy of the model needs them at the same places.
pub fn external_files(path: &Path, limits: &Limits) -> Result<Vec<PathBuf>> {
    Model::open(path, limits)?.external_files(limits)
}

/// A model's bytes, and the folder of its external data. Clones share the bytes.
#[derive(Clone)]
pub struct Model {
    name: String,
    bytes: Bytes,
    folder: Option<PathBuf>,
}

/// A decoded model that is within the limits and whose external data is in place.
pub(crate) struct Parsed<'a> {
    pub graph: onnx::Graph,
    pub opset: i64,
    pub folder: Option<&'a Path>,
    pub external_files: Vec<PathBuf>,
}

impl Model {
    pub fn open(path: &Path, limits: &Limits) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = read(path, limits).map_err(|error| error.in_model(&name))?;
        let parent = path.parent().filter(|parent| *parent != Path::new(""));
        Ok(Self {
            name,
            bytes: bytes.into(),
            folder: Some(parent.unwrap_or(Path::new(".")).to_owned()),
        })
    }

    /// A model in memory, which can have no external data. Messages call it `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Self {
        Self {
            name: name.to_owned(),
            bytes: bytes.into(),
            folder: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where external data is looked for.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The content of the ONNX file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn import(&self, limits: &Limits) -> Result<Graph> {
        let graph = self
            .parse(limits)
            .and_then(|parsed| crate::import::run(&parsed, limits));
        graph.map_err(|error| error.in_model(&self.name))
    }

    /// See [`external_files`].
    pub fn external_files(&self, limits: &Limits) -> Result<Vec<PathBuf>> {
        let files = self.parse(limits).map(|parsed| parsed.external_files);
        files.map_err(|error| error.in_model(&self.name))
    }

    pub(crate) fn parse(&self, limits: &Limits) -> Result<Parsed<'_>> {
        let decoded = onnx::Model::decode(self.bytes.clone());
        let Ok(onnx::Model {
            graph: Some(graph),
            opset_import,
            ..
        }) = decoded
        else {
            return Err(sniff::explain(&self.bytes));
        };
        let opset = default_opset(&opset_import)?;
        limits.check_nodes(graph.node.len())?;
        let folder = self.folder();
        let files = external::files(&graph, folder)?;
        let own = self.bytes.len() as u64;
        limits.check_model_bytes(files.values().copied().fold(own, u64::saturating_add))?;
        Ok(Parsed {
            graph,
            opset,
            folder,
            external_files: files.into_keys().collect(),
        })
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Model({}, {} bytes)", self.name, self.bytes.len())
    }
}

fn read(path: &Path, limits: &Limits) -> Result<Vec<u8>> {
    let unreadable = |error| {
        let message = format!("the file cannot be read: {error}");
        ImportError::new(ErrorKind::Unreadable, message)
    };
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        refuse!(Unreadable, "this is not a file; name the .onnx file itself");
    }
    limits.check_model_bytes(metadata.len())?;
    fs::read(path).map_err(unreadable)
}

fn default_opset(sets: &[onnx::OperatorSet]) -> Result<i64> {
    if sets.is_empty() {
        refuse!(
            Truncated,
            "the file ends without naming an opset, so it is probably truncated; \
             copy or export it again"
        );
    }
    match sets.iter().find(|set| onnx::is_default_domain(&set.domain)) {
        Some(set) if set.version < OLDEST_OPSET => refuse!(
            Unsupported,
            "the model uses opset {}; export it with opset {OLDEST_OPSET} or later, \
             or convert it with onnx.version_converter",
            set.version
        ),
        Some(set) => Ok(set.version),
        None => refuse!(
            Unsupported,
            "the model uses only operators of the domain `{}`; export it with standard ones",
            sets[0].domain
        ),
    }
}
