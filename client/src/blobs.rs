//! Moving files to and from the store. They are streamed and verified, and never sent twice.

use std::collections::HashSet;
use std::fs::Permissions;
use std::io::{self, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, future, stream};
use kiln_proto::v1::{DownloadBlobRequest, FindMissingBlobsRequest, Job, UploadBlobRequest};
use kiln_proto::{BlobRef, CHUNK_BYTES, Hasher};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use crate::{Client, Error, Result};

const DOWNLOADS_AT_ONCE: usize = 16;

/// A file on this machine, and the blob that its content is.
#[derive(Clone, Debug)]
pub struct LocalBlob {
    pub path: PathBuf,
    pub blob: BlobRef,
}

impl LocalBlob {
    /// Reads the whole file, blocking.
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::unreadable(path, &error);
        let kind = path.metadata().map_err(unreadable)?.file_type();
        if !kind.is_file() && !kind.is_dir() {
            return Err(Error::file(
                path,
                "this is a pipe or a device; save it as a file first",
            ));
        }
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let mut hasher = Hasher::default();
        io::copy(
            &mut BufReader::with_capacity(CHUNK_BYTES, file),
            &mut hasher,
        )
        .map_err(unreadable)?;
        Ok(Self {
            path: path.to_owned(),
            blob: hasher.finish(),
        })
    }
}

impl Client {
    /// Uploads those of the files that the store lacks, and returns how many bytes that took.
    pub async fn upload(&self, files: &[LocalBlob]) -> Result<u64> {
        if files.is_empty() {
            return Ok(0);
        }
        let request = || FindMissingBlobsRequest {
            blobs: files.iter().map(|file| file.blob.into()).collect(),
        };
        let find = || async { self.artifact_service().find_missing_blobs(request()).await };
        let missing = self.call(find).await?.missing;
        let missing = missing.iter().map(|blob| BlobRef::parse(Some(blob)));
        let mut missing = missing.collect::<Result<HashSet<_>, _>>()?;

        let mut sent = 0;
        for file in files {
            if missing.remove(&file.blob) {
                self.persist(|| self.send(file)).await?;
                sent += file.blob.size;
            }
        }
        Ok(sent)
    }

    async fn send(&self, file: &LocalBlob) -> Result<()> {
        let content = tokio::fs::File::open(&file.path).await;
        let content = content.map_err(|error| Error::unreadable(&file.path, &error))?;
        let header = UploadBlobRequest {
            blob: Some(file.blob.into()),
            ..Default::default()
        };
        // A read error cuts the stream short, and the coordinator then refuses the content.
        let chunks = ReaderStream::with_capacity(content, CHUNK_BYTES)
            .filter_map(|chunk| future::ready(chunk.ok()))
            .map(|data| UploadBlobRequest { blob: None, data });
        let reply = self
            .artifact_service()
            .upload_blob(stream::iter([header]).chain(chunks))
            .await;
        match self.reply(reply) {
            Err(error) if error.code() == Some(tonic::Code::InvalidArgument) => {
                Err(Error::file(&file.path, error))
            }
            other => other.map(drop),
        }
    }

    /// Writes a blob to `path`, where it appears whole and verified or not at all.
    pub async fn download(&self, blob: BlobRef, path: &Path) -> Result<()> {
        self.persist(|| self.receive(blob, path)).await
    }

    /// Writes a job's files into `folder`, and returns their paths.
    pub async fn download_result(&self, job: &Job, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut downloads = Vec::new();
        for file in job.result.iter().flat_map(|result| &result.files) {
            let (blob, path) = (file.checked_blob()?, folder.join(&file.name));
            downloads.push(async move { self.download(blob, &path).await.map(|()| path) });
        }
        stream::iter(downloads)
            .buffered(DOWNLOADS_AT_ONCE)
            .try_collect()
            .await
    }

    async fn receive(&self, blob: BlobRef, path: &Path) -> Result<()> {
        let unwritable = |error| Error::file(path, format_args!("cannot be written: {error}"));
        let folder = path.parent().unwrap_or(Path::new("."));
        tokio::fs::create_dir_all(folder)
            .await
            .map_err(unwritable)?;
        let (file, partial) = tempfile::Builder::new()
            .prefix(".kiln-partial-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
            .map_err(unwritable)?
            .into_parts();
        let mut file = tokio::fs::File::from_std(file);

        let request = DownloadBlobRequest {
            blob: Some(blob.into()),
        };
        let mut chunks = self.reply(self.artifact_service().download_blob(request).await)?;
        let mut hasher = Hasher::default();
        while let Some(chunk) = chunks
            .message()
            .await
            .map_err(|status| self.explain(status))?
        {
            hasher.update(&chunk.data);
            file.write_all(&chunk.data).await.map_err(unwritable)?;
        }
        if hasher.finish() != blob {
            let problem = format!("{} arrived damaged; try again", path.display());
            return Err(Error::Failed(problem));
        }
        file.flush().await.map_err(unwritable)?;
        file.sync_data().await.map_err(unwritable)?;
        partial
            .persist(path)
            .map_err(|error| unwritable(error.error))
    }
}
