//! `kiln blob`: single files in the store, apart from any job.

use std::path::PathBuf;

use kiln_proto::BlobRef;
use kiln_proto::v1::Blob;
use serde_json::json;

use super::terminal::Output;
use crate::{Client, LocalBlob, Result};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Store a file, and print its name in the store as SHA256/SIZE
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
                let file = LocalBlob::read(&file)?;
                let BlobRef { digest, size } = file.blob;
                let sent = client.upload(&[file]).await?;
                output.print(
                    || json!({ "sha256": digest.to_string(), "size": size, "sent": sent }),
                    || format!("{digest}/{size}"),
                )
            }
            Self::Get { blob, out } => {
                client.download(blob, &out).await?;
                let path = out.display().to_string();
                output.print(|| json!({ "path": path }), || &path)
            }
        }
    }
}
