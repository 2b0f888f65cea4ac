//! `kiln blob`: single files in the store, apart from any job.

use std::path::PathBuf;

use kiln_proto::BlobRef;
use kiln_proto::v1::{Blob, KeptBlob};
use serde_json::json;

use crate::interrupts::Interrupts;
use crate::terminal::Output;
use crate::text::{moment, timestamp, titled_table};
use kiln_client::{Client, LocalBlob, Result};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Store a file until it is released, and print its name in the store as SHA256/SIZE
    Put { file: PathBuf },
    /// Download a file from the store, and verify it
    Get {
        /// As `kiln blob put` printed it
        #[arg(value_name = "SHA256/SIZE", value_parser = blob)]
        blob: BlobRef,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// List the files that were stored with `put`
    List,
    /// Stop keeping a file. It is removed once no job refers to it
    Release {
        /// As `kiln blob put` printed it
        #[arg(value_name = "SHA256/SIZE", value_parser = blob)]
        blob: BlobRef,
    },
}

fn blob(text: &str) -> Result<BlobRef, &'static str> {
    let parsed = text.split_once('/').and_then(|(digest, size)| {
        let (sha256, size) = (digest.to_owned(), size.parse().ok()?);
        BlobRef::parse(Some(&Blob { sha256, size })).ok()
    });
    parsed.ok_or("it must be 64 hexadecimal digits, a slash and the size in bytes")
}

impl Command {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        match self {
            Self::Put { file } => {
                client.check_size(&file).await?;
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                let name = format!("{name:.60}").replace(char::is_control, " ");
                let file = LocalBlob::read(&file)?;
                let blob @ BlobRef { digest, size } = file.blob;
                let sent = client.upload(&[file]).await?;
                client.keep_blob(blob, &name).await?;
                output.print(
                    || json!({ "sha256": digest.to_string(), "size": size, "sent": sent }),
                    || format!("{digest}/{size}"),
                )
            }
            Self::Get { blob, out } => {
                Interrupts::catch()?
                    .during(client.download(blob, &out))
                    .await?;
                let path = out.display().to_string();
                output.print(|| json!({ "path": path }), || &path)
            }
            Self::List => list(&client.kept_blobs().await?, output),
            Self::Release { blob } => {
                client.release_blob(blob.digest).await?;
                let BlobRef { digest, size } = blob;
                output.print(
                    || json!({ "sha256": digest.to_string(), "size": size }),
                    || format!("{digest}/{size} is released"),
                )
            }
        }
    }
}

fn list(kept: &[KeptBlob], output: Output) -> Result<()> {
    let as_json = |one: &KeptBlob| {
        let (blob, kept_at) = (
            one.blob.clone().unwrap_or_default(),
            one.kept_at.map(timestamp),
        );
        json!({ "sha256": blob.sha256, "size": blob.size, "name": one.name, "kept_at": kept_at })
    };
    let as_row = |one: &KeptBlob| {
        let Blob { sha256, size } = one.blob.clone().unwrap_or_default();
        [
            format!("{sha256}/{size}"),
            moment(one.kept_at),
            one.name.clone(),
        ]
    };
    output.print(
        || kept.iter().map(as_json).collect(),
        || titled_table(["BLOB", "STORED", "NAME"], kept.iter().map(as_row)),
    )
}
