//! Listing and storing what a job left in its folder of outputs.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use kiln_client::{Client, Error, LocalBlob, Result};
use kiln_proto::v1::File;
use walkdir::WalkDir;

pub(crate) async fn store(client: &Client, folder: &Path) -> Result<Vec<File>> {
    let root = folder.to_owned();
    let listing = tokio::task::spawn_blocking(move || list(&root)).await;
    let (files, blobs) = listing.map_err(|error| Error::Failed(error.to_string()))??;
    client.upload(&blobs).await?;
    Ok(files)
}

/// By name. A link is not followed, since it could lead anywhere.
pub(crate) fn list(folder: &Path) -> Result<(Vec<File>, Vec<LocalBlob>)> {
    let (mut files, mut blobs) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = entry.map_err(|error| Error::file(folder, error))?;
        let (path, kind) = (entry.path(), entry.file_type());
        let unreadable = |error| Error::unreadable(path, &error);
        let name = path.strip_prefix(folder).unwrap_or(path);
        let mut file = File {
            name: name.to_string_lossy().into_owned(),
            ..File::default()
        };
        if kind.is_file() {
            let local = LocalBlob::read(path)?;
            file.blob = Some(local.blob.into());
            file.executable =
                path.metadata().map_err(unreadable)?.permissions().mode() & 0o111 != 0;
            blobs.push(local);
        } else if kind.is_symlink() {
            let target = path.read_link().map_err(unreadable)?;
            file.link_target = target.to_string_lossy().into_owned();
        } else if kind.is_dir() && path.read_dir().map_err(unreadable)?.next().is_none() {
            file.empty_folder = true;
        } else {
            continue;
        }
        files.push(file);
    }
    Ok((files, blobs))
}
