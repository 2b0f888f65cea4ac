//! Transfers straight to and from a bucket, by requests that the coordinator signs.

use std::io::SeekFrom;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kiln_proto::CHUNK_BYTES;
use kiln_proto::v1::*;
use reqwest::header::{CONTENT_LENGTH, ETAG};
use reqwest::{Body, Method};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::partial::Partial;
use crate::bucket::{BucketClient, Cause, DirectError, IDLE_TIMEOUT, send};
use crate::{Client, Error, LocalBlob};

const PARTS_AT_ONCE: usize = 4;
const ATTEMPTS_PER_PART: u32 = 3;
/// Well under the silence that proxies allow a call.
const FINISH_WAIT: Duration = Duration::from_secs(10);

impl Client {
    pub(super) async fn send_direct(
        &self,
        direct: &BucketClient,
        file: &LocalBlob,
    ) -> Result<(), DirectError> {
        let request = || BeginUploadRequest {
            blob: Some(file.blob.into()),
        };
        let begin = || async { self.artifact_service().begin_upload(request()).await };
        let upload = self.call(begin).await?.upload;
        let upload = upload
            .filter(|upload| upload.part_size > 0)
            .ok_or(DirectError::NotOffered)?;

        let count = u32::try_from(file.blob.size.div_ceil(upload.part_size)).unwrap_or(u32::MAX);
        let parts = stream::iter(0..count).map(|part| self.send_part(direct, file, &upload, part));
        let etags: Vec<_> = match parts.buffered(PARTS_AT_ONCE).try_collect().await {
            Ok(etags) => etags,
            Err(error) => {
                // If this fails too, retention removes the parts.
                let request = AbortUploadRequest {
                    upload_id: upload.id.clone(),
                };
                let _ = self.artifact_service().abort_upload(request).await;
                return Err(error);
            }
        };
        let request = || FinishUploadRequest {
            upload_id: upload.id.clone(),
            etags: etags.clone(),
            wait: Some(kiln_proto::time::to_wire(FINISH_WAIT)),
        };
        let finish = || async { self.artifact_service().finish_upload(request()).await };
        let mut reply = self.call(finish).await;
        while reply.as_ref().is_ok_and(|reply| reply.verifying) {
            reply = self.call(finish).await;
        }
        match reply {
            Ok(_) => Ok(()),
            // An earlier try may have finished it, and its answer been lost.
            Err(error) if error.code() == Some(tonic::Code::NotFound) => {
                let missing = self.missing(&[file.blob]).await?;
                missing.is_empty().then_some(()).ok_or(error.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn send_part(
        &self,
        direct: &BucketClient,
        file: &LocalBlob,
        upload: &DirectUpload,
        part: u32,
    ) -> Result<String, DirectError> {
        let mut tries = 1;
        loop {
            match self.try_part(direct, file, upload, part).await {
                Err(DirectError::Failed(_)) if tries < ATTEMPTS_PER_PART => {}
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_millis(200) * tries).await;
            tries += 1;
        }
    }

    /// Returns the store's receipt.
    async fn try_part(
        &self,
        direct: &BucketClient,
        file: &LocalBlob,
        upload: &DirectUpload,
        part: u32,
    ) -> Result<String, DirectError> {
        let request = || SignUploadRequest {
            upload_id: upload.id.clone(),
            part,
        };
        let sign = || async { self.artifact_service().sign_upload(request()).await };
        let signed = self.call(sign).await?.put.ok_or(DirectError::NotOffered)?;

        let start = u64::from(part) * upload.part_size;
        let length = upload.part_size.min(file.blob.size - start);
        let unreadable = |error| DirectError::Fatal(Error::unreadable(&file.path, &error));
        let mut content = tokio::fs::File::open(&file.path)
            .await
            .map_err(unreadable)?;
        content
            .seek(SeekFrom::Start(start))
            .await
            .map_err(unreadable)?;
        let progress = Arc::new(Notify::new());
        let signal = progress.clone();
        let chunks = ReaderStream::with_capacity(content.take(length), CHUNK_BYTES)
            .inspect(move |_| signal.notify_one());
        let put = direct
            .request(Method::PUT, signed)?
            .header(CONTENT_LENGTH, length);
        let response = send(put.body(Body::wrap_stream(chunks)), &progress).await?;
        let etag = response
            .headers()
            .get(ETAG)
            .and_then(|etag| etag.to_str().ok());
        Ok(etag.unwrap_or_default().to_owned())
    }

    pub(super) async fn receive_direct(
        &self,
        direct: &BucketClient,
        mut file: Partial<'_>,
    ) -> Result<(), DirectError> {
        let request = || SignDownloadRequest {
            blob: Some(file.blob.into()),
        };
        let sign = || async { self.artifact_service().sign_download(request()).await };
        let signed = match self.call(sign).await {
            Err(error) if error.code() == Some(tonic::Code::NotFound) => {
                return Err(DirectError::Fatal(error));
            }
            other => other?.get.ok_or(DirectError::NotOffered)?,
        };
        let mut response = send(direct.request(Method::GET, signed)?, &Notify::new()).await?;
        while !file.is_overfull()
            && let Some(chunk) = timeout(IDLE_TIMEOUT, response.chunk())
                .await
                .map_err(|_| DirectError::Unreachable(Cause::Timeout))??
        {
            file.append(&chunk).await?;
        }
        match file.finish().await? {
            true => Ok(()),
            false => Err(DirectError::Failed(Cause::DigestMismatch)),
        }
    }
}
