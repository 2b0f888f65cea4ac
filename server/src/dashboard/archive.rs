//! All of a job's files as one download.

use std::io::{self, Write};
use std::sync::mpsc;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use futures::{TryStreamExt, stream};
use kiln_proto::FileKind;
use kiln_proto::v1::File;
use tokio::sync::mpsc::{Sender, channel};
use zip::CompressionMethod::Stored;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::access::Scope;
use crate::artifacts::Artifacts;
use crate::web::{Farm, HttpResult, download};
use crate::{Caller, Error};

pub(crate) async fn download(
    State(farm): Farm,
    caller: Caller,
    Path(id): Path<String>,
) -> HttpResult {
    let job = farm.queue.get(&caller, id.parse()?).await?;
    let files = job.result.map(|it| it.files).filter(|it| !it.is_empty());
    let files = files.ok_or_else(|| Error::NotFound(format!("file in job {}", job.id)))?;
    let (sender, mut receiver) = channel(4);
    tokio::spawn(async move {
        // An error breaks the download off, so that no part passes for the whole.
        if let Err(error) = write(&farm.artifacts, &caller.scope, &files, &sender).await {
            _ = sender.send(Err(error)).await;
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "application/zip".to_owned()),
        (
            header::CONTENT_DISPOSITION,
            download::attachment(&format!("{}-{}.zip", job.kind, job.id)),
        ),
    ];
    Ok((
        headers,
        Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context))),
    )
        .into_response())
}

/// Hands on what is written to it.
struct Pipe(mpsc::Sender<Bytes>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        _ = self.0.send(Bytes::copy_from_slice(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The files are not compressed, which would take the coordinator's time from its queue.
async fn write(
    artifacts: &Artifacts,
    scope: &Scope,
    files: &[File],
    out: &Sender<io::Result<Bytes>>,
) -> io::Result<()> {
    let (pipe, written) = mpsc::channel();
    let mut zip = ZipWriter::new_stream(Pipe(pipe));
    let pending = move || Bytes::from(Vec::from_iter(written.try_iter()).concat());
    let options = SimpleFileOptions::default().compression_method(Stored);
    for file in files {
        match file.kind().map_err(io::Error::other)? {
            FileKind::EmptyFolder => zip.add_directory(&*file.name, options)?,
            FileKind::Link(target) => {
                zip.add_symlink(&*file.name, target.to_string_lossy(), options)?
            }
            FileKind::Regular { blob, executable } => {
                let options = options.unix_permissions(if executable { 0o755 } else { 0o644 });
                zip.start_file(
                    &*file.name,
                    options.large_file(blob.size >= u32::MAX.into()),
                )?;
                let mut content = Box::pin(
                    artifacts
                        .get(scope, blob.digest)
                        .await
                        .map_err(io::Error::other)?,
                );
                while let Some(bytes) = content.try_next().await.map_err(io::Error::other)? {
                    zip.write_all(&bytes)?;
                    out.send(Ok(pending())).await.map_err(io::Error::other)?;
                }
            }
        }
    }
    zip.finish()?;
    out.send(Ok(pending())).await.map_err(io::Error::other)
}
