//! An ended job whose files are in a folder of the caller's, from where they can be saved again.

use std::path::{Path, PathBuf};

use kiln_cli::local_result::deliver;
use kiln_cli::run::Destination;
use kiln_client::{Client, Error, Result};
use kiln_output::{Folder, Sources};
use kiln_proto::v1::{File, Job, JobState};
use kiln_worker::in_process::InProcess;

/// Under the caller's folder.
const RESULT: &str = "result";

pub struct KeptResult {
    pub job: Job,
    pub folder: PathBuf,
}

impl KeptResult {
    pub(super) fn copy(job: Job, from: &InProcess, parent: &Path) -> Result<Self> {
        let folder = parent.join(RESULT);
        let source = |file: &File| {
            let path = from.path(file.checked_blob()?);
            path.ok_or_else(|| Error::Failed(format!("the result lacks {}", file.name)))
        };
        deliver(&job, source, &place_for(&job, &folder)?)?;
        Ok(Self { job, folder })
    }

    pub(super) async fn download(job: Job, client: &Client, parent: &Path) -> Result<Self> {
        let folder = parent.join(RESULT);
        client.download_result(&job, &folder).await?;
        Ok(Self { job, folder })
    }

    pub(super) fn also_in(self, destination: &Destination) -> Result<Self> {
        if let Destination::Folder(folder) = destination
            && self.job.state() != JobState::Cancelled
        {
            self.deliver(folder)?;
        }
        Ok(self)
    }

    /// Writes the files into `out` by the rules of a command's `--out`, and returns their paths.
    pub fn save(&self, out: &Path) -> Result<Vec<PathBuf>> {
        self.deliver(&place_for(&self.job, out)?)
    }

    fn deliver(&self, folder: &Folder) -> Result<Vec<PathBuf>> {
        deliver(&self.job, |file| Ok(self.folder.join(&file.name)), folder)
    }
}

fn place_for(job: &Job, path: &Path) -> Result<Folder> {
    let request = job.request.clone().unwrap_or_default();
    let spec = request.required_spec()?;
    let folder = Folder::new(path, &spec.producer(), spec.outputs(), Sources::default());
    folder.check()?;
    Ok(folder)
}
