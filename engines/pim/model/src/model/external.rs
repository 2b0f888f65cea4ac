//! Weights that are kept in other files, which must lie within the model's folder.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use crate::error::{Result, refuse};
use crate::{ErrorKind, ImportError, onnx};

/// Where one tensor's bytes are.
pub(crate) struct Extent {
    /// From the model's folder.
    relative: PathBuf,
    resolved: PathBuf,
    file_bytes: u64,
    offset: u64,
    length: Option<u64>,
}

/// The files that `graph` refers to, with their sizes.
pub(super) fn files(graph: &onnx::Graph, folder: Option<&Path>) -> Result<BTreeMap<PathBuf, u64>> {
    let mut files = BTreeMap::new();
    for tensor in graph.tensors() {
        if let Some(extent) = Extent::of(tensor, folder)? {
            files.insert(extent.relative, extent.file_bytes);
        }
    }
    Ok(files)
}

impl Extent {
    /// `None` for a tensor that holds its own data.
    pub(crate) fn of(tensor: &onnx::Tensor, folder: Option<&Path>) -> Result<Option<Self>> {
        if tensor.data_location != 1 {
            return Ok(None);
        }
        let name = &tensor.name;
        let entry = |key: &str| {
            let found = tensor.external_data.iter().find(|entry| entry.key == key);
            found.map(|entry| entry.value.as_str())
        };
        let number = |key: &str| match entry(key).map(str::parse::<u64>) {
            Some(Err(_)) => refuse!(Invalid, "the external {key} of `{name}` is not a number"),
            Some(Ok(number)) => Ok(Some(number)),
            None => Ok(None),
        };
        let Some(location) = entry("location") else {
            refuse!(Invalid, "tensor `{name}` is external but names no file");
        };
        let Some(folder) = folder else {
            refuse!(
                Unreadable,
                "tensor `{name}` is in the file `{location}`, but the model has no folder; \
                 open the model by its path"
            );
        };
        let (relative, resolved) = confine(folder, location)?;
        let metadata = resolved.metadata().map_err(unreadable(&relative))?;
        if !metadata.is_file() {
            refuse!(Unreadable, "the external data `{location}` is not a file");
        }
        let extent = Self {
            relative,
            resolved,
            file_bytes: metadata.len(),
            offset: number("offset")?.unwrap_or(0),
            length: number("length")?,
        };
        extent.check_holds(extent.length.unwrap_or(0))?;
        Ok(Some(extent))
    }

    /// Reads the tensor, whose shape and type call for `bytes`.
    pub(crate) fn read(&self, bytes: usize) -> Result<Vec<u8>> {
        if let Some(length) = self.length.filter(|length| *length != bytes as u64) {
            refuse!(
                Invalid,
                "a tensor has {length} bytes in `{}`, but its shape calls for {bytes}",
                self.relative.display()
            );
        }
        self.check_holds(bytes as u64)?;
        let mut data = vec![0; bytes];
        let read = File::open(&self.resolved).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.offset))?;
            file.read_exact(&mut data)
        });
        read.map_err(unreadable(&self.relative))?;
        Ok(data)
    }

    fn check_holds(&self, bytes: u64) -> Result<()> {
        let end = self.offset.saturating_add(bytes);
        if end > self.file_bytes {
            refuse!(
                Truncated,
                "the external data `{}` is truncated: it has {} bytes, and a tensor ends at {end}; \
                 copy it again",
                self.relative.display(),
                self.file_bytes
            );
        }
        Ok(())
    }
}

/// The tidied relative path and the real path of `location`. A model from a stranger must not be
/// able to name any other file on the machine, by `..` or through a link.
fn confine(folder: &Path, location: &str) -> Result<(PathBuf, PathBuf)> {
    let parts = Path::new(location).components();
    let relative: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    let descends = |part| matches!(part, Component::Normal(_));
    if relative.components().all(descends) {
        let real = |path: &Path| path.canonicalize().map_err(unreadable(&relative));
        let resolved = real(&folder.join(&relative))?;
        let folder = real(folder)?;
        if resolved.starts_with(&folder) || is_cached_blob(&folder, &resolved) {
            return Ok((relative, resolved));
        }
    }
    refuse!(
        Invalid,
        "the external data `{location}` leads outside the model's folder; \
         keep the file itself, not a link to it, beside the model and name it by a relative path"
    )
}

/// Hugging Face's cache keeps a repository's files in `REPOSITORY/blobs`, and links to them from
/// `REPOSITORY/snapshots/REVISION`.
fn is_cached_blob(folder: &Path, file: &Path) -> bool {
    let is_repository = |path: &Path| {
        let name = path.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b"models--")
    };
    let mut repositories = folder.ancestors().filter(|it| is_repository(it));
    repositories.any(|repository| {
        folder.starts_with(repository.join("snapshots"))
            && file.parent() == Some(&repository.join("blobs"))
    })
}

fn unreadable(file: &Path) -> impl Fn(io::Error) -> ImportError {
    move |error| {
        let message = format!(
            "the external data `{}` cannot be read: {error}; keep that file beside the model",
            file.display()
        );
        ImportError::new(ErrorKind::Unreadable, message)
    }
}
