//! Gathering the local files that a spec refers to, for upload.

mod digests;

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use futures::{StreamExt, TryStreamExt, stream};
use kiln_output::Sources;
use kiln_proto::v1::File;
use kiln_proto::{BlobRef, Hasher};

use crate::blobs::UPLOADS_AT_ONCE;
use crate::local_blob::file_size;
use crate::{Client, Error, LocalBlob, Result};

type SizeCheck = dyn Fn(&Path, u64) -> Result<()> + Send + Sync;

static SIZE_CHECK: OnceLock<Box<SizeCheck>> = OnceLock::new();

/// Add each file while building a spec, then call [`Inputs::upload`].
#[derive(Debug, Default)]
pub struct Inputs {
    files: Vec<LocalBlob>,
    joined_blobs: Vec<JoinedBlob>,
    /// What the job's results must not replace, besides the files of the joined blobs.
    protected: Vec<PathBuf>,
}

/// A blob that is put together only if the store lacks it: some bytes, and then some files.
#[derive(Debug)]
struct JoinedBlob {
    blob: BlobRef,
    bytes: Vec<u8>,
    files: Vec<PathBuf>,
}

impl JoinedBlob {
    /// The file has no name, so that nothing is left of it however the process ends.
    fn assemble(&self) -> io::Result<fs::File> {
        let mut whole = tempfile::tempfile()?;
        whole.write_all(&self.bytes)?;
        for path in &self.files {
            io::copy(&mut fs::File::open(path)?, &mut whole)?;
        }
        Ok(whole)
    }

    async fn upload(self, client: &Client) -> Result<u64> {
        let blob = self.blob;
        let whole = tokio::task::spawn_blocking(move || self.assemble()).await;
        let whole = whole
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| {
                Error::BadInput(format!(
                    "cannot gather the inputs in a temporary file: {error}; check TMPDIR"
                ))
            })?;
        let path = format!("/proc/self/fd/{}", whole.as_raw_fd()).into();
        client.upload_one(&LocalBlob { path, blob }).await?;
        Ok(blob.size)
    }
}

impl Inputs {
    /// Has `check` see the path and size of every input of this process before it is hashed, so
    /// that a file which the farm would refuse is not read. Only the first call has an effect.
    pub fn check_sizes_with(check: impl Fn(&Path, u64) -> Result<()> + Send + Sync + 'static) {
        SIZE_CHECK.get_or_init(|| Box::new(check));
    }

    /// Refuses what is no file, or is too large, without reading it. Adding a file does this too.
    pub fn check(path: &Path) -> Result<()> {
        let size = file_size(path)?;
        SIZE_CHECK.get().map_or(Ok(()), |check| check(path, size))
    }

    /// Adds a file under its own name. The folder is left out, so moving it keeps cache hits.
    pub fn add(&mut self, path: &Path) -> Result<File> {
        let name = path
            .file_name()
            .ok_or_else(|| Error::file(path, "this is not a file's path"))?;
        self.add_as(path, &name.to_string_lossy())
    }

    pub fn add_as(&mut self, path: &Path, name: &str) -> Result<File> {
        Self::check(path)?;
        self.protect(path);
        let local = digests::read(path)?;
        let file = File::new(name, local.blob);
        self.files.push(local);
        Ok(file)
    }

    /// Keeps the job's results from replacing a file or folder that it is made from.
    pub fn protect(&mut self, path: &Path) {
        self.protected.push(path.to_owned());
    }

    pub fn sources(&self) -> Sources {
        let joined = self.joined_blobs.iter().flat_map(|joined| &joined.files);
        self.protected.iter().chain(joined).collect()
    }

    /// Adds the blob that these files make, one after the other.
    pub fn add_joined(&mut self, files: Vec<PathBuf>, blob: BlobRef) {
        let bytes = Vec::new();
        self.joined_blobs.push(JoinedBlob { blob, bytes, files });
    }

    pub fn add_bytes(&mut self, bytes: Vec<u8>) -> BlobRef {
        let mut hasher = Hasher::default();
        hasher.update(&bytes);
        let (blob, files) = (hasher.finish(), Vec::new());
        self.joined_blobs.push(JoinedBlob { blob, bytes, files });
        blob
    }

    pub fn append(&mut self, more: Self) {
        self.files.extend(more.files);
        self.joined_blobs.extend(more.joined_blobs);
        self.protected.extend(more.protected);
    }

    pub fn files(&self) -> &[LocalBlob] {
        &self.files
    }

    /// Uploads what the store lacks, and returns how many bytes that took.
    pub async fn upload(mut self, client: &Client) -> Result<u64> {
        let sent = client.upload(&self.files).await?;
        let blobs: Vec<_> = self.joined_blobs.iter().map(|joined| joined.blob).collect();
        let mut missing = client.missing(&blobs).await?;
        self.joined_blobs
            .retain(|joined| missing.remove(&joined.blob));
        stream::iter(self.joined_blobs)
            .map(|joined| joined.upload(client))
            .buffer_unordered(UPLOADS_AT_ONCE)
            .try_fold(sent, async |sent, more| Ok(sent + more))
            .await
    }
}
