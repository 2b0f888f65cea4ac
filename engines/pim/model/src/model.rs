//! An ONNX model, read from a file or from memory but not yet imported.

pub(crate) mod external;
mod functions;
mod sniff;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::bytes::Bytes;

use crate::error::{Result, refuse};
use crate::signature::{self, DeclaredInput};
use crate::{ErrorKind, ImportError, Limits, onnx};

const OLDEST_OPSET: i64 = 7;
/// A later opset may change what an operator means.
const NEWEST_OPSET: i64 = 29;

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
    dims: BTreeMap<String, usize>,
}

/// A decoded model that is within the limits and whose external data is in place.
pub(crate) struct Parsed<'a> {
    pub graph: onnx::Graph,
    pub opset: i64,
    pub folder: Option<&'a Path>,
    pub external_files: Vec<PathBuf>,
    pub dims: &'a BTreeMap<String, usize>,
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
            dims: BTreeMap::new(),
        })
    }

    /// Messages and reports call it `name` from now on.
    pub fn named(self, name: &str) -> Self {
        let name = name.to_owned();
        Self { name, ..self }
    }

    /// A model in memory, which can have no external data. Messages call it `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Self {
        Self {
            name: name.to_owned(),
            bytes: bytes.into(),
            folder: None,
            dims: BTreeMap::new(),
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

    /// Fixes the open dimensions of the model's inputs, by [name](crate::Size::Open).
    pub fn with_dims(self, dims: BTreeMap<String, usize>) -> Self {
        Self { dims, ..self }
    }

    /// The model's inputs, as its file declares them.
    pub fn inputs(&self, limits: &Limits) -> Result<Vec<DeclaredInput>> {
        let inputs = self
            .parse(limits)
            .and_then(|it| signature::declared(&it.graph));
        inputs.map_err(|error| error.in_model(&self.name))
    }

    /// The model with its own functions spelt out, if it has any, for a runtime that lacks them.
    pub(crate) fn without_functions(&self, limits: &Limits) -> Result<Bytes> {
        let mut model = self.decode()?;
        if model.functions.is_empty() {
            return Ok(self.bytes.clone());
        }
        functions::inline(&mut model, limits)?;
        Ok(model.encode_to_vec().into())
    }

    fn decode(&self) -> Result<onnx::Model> {
        let model = onnx::Model::decode(self.bytes.clone()).ok();
        let model = model.filter(|model| model.graph.is_some());
        model.ok_or_else(|| sniff::explain(&self.bytes))
    }

    /// See [`external_files`].
    pub fn external_files(&self, limits: &Limits) -> Result<Vec<PathBuf>> {
        let files = self.parse(limits).map(|parsed| parsed.external_files);
        files.map_err(|error| error.in_model(&self.name))
    }

    pub(crate) fn parse(&self, limits: &Limits) -> Result<Parsed<'_>> {
        let mut model = self.decode()?;
        functions::inline(&mut model, limits)?;
        let opset = default_opset(&model.opset_import)?;
        let graph = model.graph.unwrap_or_default();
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
            dims: &self.dims,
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

pub(crate) fn check_opset(opset: i64) -> Result<()> {
    if !(OLDEST_OPSET..=NEWEST_OPSET).contains(&opset) {
        refuse!(
            Unsupported,
            "the model uses opset {opset}, and Kiln knows opsets {OLDEST_OPSET} to {NEWEST_OPSET}; \
             export it with one of those, or convert it with onnx.version_converter"
        );
    }
    Ok(())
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
        Some(set) => Ok(set.version),
        None => refuse!(
            Unsupported,
            "the model uses only operators of the domain `{}`; export it with standard ones",
            sets[0].domain
        ),
    }
}
