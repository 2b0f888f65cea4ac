//! Downloading to the user's disk. Files are staged first, and [`kiln_output`] puts them in place.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use kiln_output::{Folder, NamedFiles, Outcome, Sources};
use kiln_proto::v1::{File, Job, JobSpec, JobState};
use kiln_proto::{BlobRef, FileKind};

use crate::blobs::partial::unwritable;
use crate::{Client, Error, Result};

const DOWNLOADS_AT_ONCE: usize = 16;

impl Client {
    /// Writes a blob to `path`, where it appears whole and verified or not at all.
    pub async fn download(&self, blob: BlobRef, path: &Path) -> Result<()> {
        let mut file = NamedFiles::new([path.to_owned()], &Sources::default())?;
        self.stage_named(blob, &mut file, 0).await?;
        file.commit(Outcome::Succeeded)?;
        Ok(())
    }

    /// Writes a job's files into `folder`, and returns their paths. They replace an earlier run's
    /// as a set, and never a file that Kiln did not write there. A failed job's go into
    /// `failed-run` if the folder has a good result.
    pub async fn download_result(&self, job: &Job, folder: &Path) -> Result<Vec<PathBuf>> {
        let spec = job.request.as_ref().and_then(|it| it.spec.as_ref());
        let producer = spec.map_or(job.kind.clone(), JobSpec::producer);
        let expecting =
            |names: Vec<&str>| Folder::new(folder, &producer, names, Sources::default());
        // Only what the job did deliver can be in the way.
        expecting(files_of(job).map(|file| file.name.as_str()).collect()).check()?;
        let folder = expecting(spec.map(JobSpec::outputs).unwrap_or_default());
        self.deliver(job, folder).await
    }

    /// Like [`Self::download_result`], for a folder that was checked before the job ran.
    pub async fn deliver(&self, job: &Job, folder: Folder) -> Result<Vec<PathBuf>> {
        job.result.as_ref().map(|it| it.blobs()).transpose()?;
        let (staging, outcome) = (folder.stage()?, outcome_of(job));
        let downloads: Vec<_> = files_of(job)
            .map(|file| self.stage(file, staging.path().join(&file.name)))
            .collect();
        stream::iter(downloads)
            .buffer_unordered(DOWNLOADS_AT_ONCE)
            .try_collect::<()>()
            .await
            .map_err(naming(staging.path(), folder.path()))?;
        let commit = tokio::task::spawn_blocking(move || folder.commit(staging, outcome));
        Ok((commit.await).map_err(|error| Error::Failed(error.to_string()))??)
    }

    /// `names` has, for each of `places`, the file of the result that goes there.
    pub async fn deliver_named(
        &self,
        job: &Job,
        names: &[&str],
        mut places: NamedFiles,
    ) -> Result<Vec<PathBuf>> {
        for (index, name) in names.iter().enumerate() {
            if let Some(file) = files_of(job).find(|file| file.name == *name) {
                self.stage_named(file.checked_blob()?, &mut places, index)
                    .await?;
            }
        }
        Ok(places.commit(outcome_of(job))?)
    }

    async fn stage_named(&self, blob: BlobRef, files: &mut NamedFiles, index: usize) -> Result<()> {
        let staged = files.stage(index)?;
        let fetched = self.fetch(blob, &staged).await;
        fetched.map_err(naming(&staged, files.path(index)))
    }

    async fn stage(&self, file: &File, path: PathBuf) -> Result<()> {
        let staged = match file.kind()? {
            FileKind::Regular { blob, executable } => {
                self.fetch(blob, &path).await?;
                if !executable {
                    return Ok(());
                }
                make_executable(&path)
            }
            FileKind::Link(target) => fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| symlink(target, &path)),
            FileKind::EmptyFolder => fs::create_dir_all(&path),
        };
        staged.map_err(unwritable(&path))
    }
}

/// Makes a message speak of the path that the user knows.
fn naming(staged: &Path, destination: &Path) -> impl Fn(Error) -> Error {
    let (from, to) = (staged.to_string_lossy(), destination.to_string_lossy());
    move |error| match error {
        Error::BadInput(message) => Error::BadInput(message.replace(&*from, &to)),
        Error::Failed(message) => Error::Failed(message.replace(&*from, &to)),
        other => other,
    }
}

/// For whoever may read it, so that the umask holds.
fn make_executable(path: &Path) -> std::io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    fs::set_permissions(path, PermissionsExt::from_mode(mode | (mode & 0o444) >> 2))
}

fn files_of(job: &Job) -> impl Iterator<Item = &File> {
    job.result.iter().flat_map(|result| &result.files)
}

/// Decides where its files go, if a folder has an earlier result.
pub fn outcome_of(job: &Job) -> Outcome {
    match job.state() {
        JobState::Succeeded => Outcome::Succeeded,
        _ => Outcome::Failed,
    }
}
