//! A job command between its checks and its execution: the job, and where its results are to go.

use std::path::{Path, PathBuf};

use futures::future::LocalBoxFuture;
use kiln_client::{Client, LocalBlob, Result};
use kiln_output::{Folder, NamedFiles};
use kiln_proto::v1::{Job, JobRequest};

use crate::draft::Draft;
use crate::scheduling::Scheduling;

/// A change to a request, for which the farm must be asked.
type Amendment =
    Box<dyn for<'a> FnOnce(&'a mut JobRequest, &'a Client) -> LocalBoxFuture<'a, Result<()>>>;

/// A job command that has passed every check that needs no service.
pub struct Run {
    pub(crate) draft: Draft,
    pub(crate) destination: Destination,
    /// Words the summary of a job that succeeds, in place of the usual text.
    pub(crate) wording: Option<fn(&Job) -> Option<String>>,
    amendment: Option<Amendment>,
    pub detach: bool,
}

/// Where a job's files go.
pub enum Destination {
    None,
    Folder(Folder),
    /// Files of the result, by name, that each go to a path of their own.
    Files(Vec<&'static str>, NamedFiles),
}

impl Run {
    pub(crate) fn new(
        mut draft: Draft,
        scheduling: Scheduling,
        out: Option<PathBuf>,
    ) -> Result<Self> {
        let detach = scheduling.detach;
        draft.request = scheduling.apply(draft.request).normalized()?;
        let mut destination = Destination::None;
        if let Some(out) = out {
            let spec = draft.request.required_spec()?;
            let folder = Folder::new(
                &out,
                &spec.producer(),
                spec.outputs(),
                draft.inputs.sources(),
            );
            if !detach {
                folder.check()?;
            }
            destination = Destination::Folder(folder);
        }
        Ok(Self {
            draft,
            destination,
            wording: None,
            amendment: None,
            detach,
        })
    }

    pub(crate) fn placing(self, places: Vec<(&'static str, PathBuf)>) -> Result<Self> {
        if places.is_empty() {
            return Ok(self);
        }
        let (names, paths): (_, Vec<_>) = places.into_iter().unzip();
        let places = NamedFiles::new(paths, &self.draft.inputs.sources())?;
        let destination = Destination::Files(names, places);
        Ok(Self {
            destination,
            ..self
        })
    }

    /// For a file on this machine that the job reads without its being uploaded.
    pub fn protect(&mut self, input: &Path) -> Result<()> {
        match &mut self.destination {
            Destination::None => {}
            Destination::Folder(folder) => folder.protect(input)?,
            Destination::Files(_, places) => places.protect(input)?,
        }
        Ok(())
    }

    pub(crate) fn printing(self, wording: fn(&Job) -> Option<String>) -> Self {
        let wording = Some(wording);
        Self { wording, ..self }
    }

    pub fn request(&self) -> &JobRequest {
        &self.draft.request
    }

    /// The files that would be uploaded.
    pub fn inputs(&self) -> &[LocalBlob] {
        self.draft.inputs.files()
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    pub(crate) fn amended_by(self, amendment: Amendment) -> Self {
        let amendment = Some(amendment);
        Self { amendment, ..self }
    }

    /// Makes the request final, once there is a farm to ask.
    pub async fn amend(&mut self, client: &Client) -> Result<()> {
        match self.amendment.take() {
            Some(amend) => amend(&mut self.draft.request, client).await,
            None => Ok(()),
        }
    }

    pub fn in_queue(mut self, queue: String) -> Self {
        self.draft.request.queue = queue;
        self
    }
}
