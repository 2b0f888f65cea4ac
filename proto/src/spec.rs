//! What a job kind's message says about its jobs. It is all that the queue knows of a kind.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::v1::{DatasetFile, File, Job, JobSpec};
use crate::{BlobRef, Invalid, files};

/// A message that is one of the kinds of [`JobSpec`]. The build implements this for each.
pub trait JobKind: Into<JobSpec> {
    /// Its field in `JobSpec`.
    const NAME: &'static str;

    fn of(spec: &JobSpec) -> Option<&Self>;
    fn of_mut(spec: &mut JobSpec) -> Option<&mut Self>;
}

/// The rules of one kind of job.
pub trait Spec: JobKind {
    /// The headline figures of a result. Stored results must still be read, so a field that is
    /// added later needs a default.
    type Summary: Serialize + DeserializeOwned;

    /// Whether it gives users' input to other programs, which a worker must then confine.
    const CONFINED: bool = false;
    /// Whether it compiles with the worker's clang.
    const USES_CLANG: bool = false;
    /// Whether its jobs can be benchmarks, or have children that are.
    const MEASURES: bool = false;

    fn validate(&self) -> Result<(), Invalid>;

    /// The files that it reads.
    fn inputs(&self) -> Result<Vec<Input>, Invalid>;

    /// The files, and folders of files, that it may deliver. A client checks their places first.
    fn outputs(&self) -> Vec<&str>;

    /// Whether the same engine always gives the same result for it.
    fn is_cacheable(&self) -> bool;

    /// The tools that its worker must have.
    fn tools(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The file that it reads from its worker's own disks, if any.
    fn dataset(&self) -> Option<&DatasetFile> {
        None
    }

    /// Whether it times its worker, which other jobs there would disturb.
    fn is_benchmark(&self) -> bool {
        Self::MEASURES
    }

    /// Jobs with the same producer are reruns of each other, and replace each other's files.
    fn producer(&self) -> String {
        Self::NAME.to_owned()
    }
}

impl Job {
    /// Its spec, if it is of this kind. Jobs in a list come without theirs.
    pub fn spec<K: JobKind>(&self) -> Option<&K> {
        K::of(self.request.as_ref()?.spec.as_ref()?)
    }

    /// Its summary, if it is of this kind and has one.
    pub fn summary<K: Spec>(&self) -> Option<K::Summary> {
        let result = self.result.as_ref().filter(|_| self.kind == K::NAME)?;
        serde_json::from_str(&result.summary_json).ok()
    }
}

/// A file that a job reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// Its place in the job's folder of inputs.
    pub path: PathBuf,
    pub blob: BlobRef,
}

impl Input {
    /// A folder for each part of a spec keeps equal names from clashing.
    pub fn in_folder(folder: &str, file: Option<&File>) -> Result<Self, Invalid> {
        let file = file.ok_or_else(|| Invalid::missing(folder))?;
        Ok(Self {
            blob: file.checked_blob().map_err(|error| error.within(folder))?,
            path: PathBuf::from(folder).join(&file.name),
        })
    }

    /// Files that go in the folder of inputs under their own names.
    pub(crate) fn by_name(field: &str, named: &[File]) -> Result<Vec<Self>, Invalid> {
        let locate = |file: &File| {
            Ok(Self {
                blob: file.checked_blob().map_err(|error| error.within(field))?,
                path: PathBuf::from(&file.name),
            })
        };
        let inputs = named
            .iter()
            .map(locate)
            .collect::<Result<Vec<_>, Invalid>>()?;
        Self::check_places(field, &inputs).map(|()| inputs)
    }

    pub(crate) fn check_places(field: &str, inputs: &[Self]) -> Result<(), Invalid> {
        files::check_places(field, inputs.iter().map(|input| input.path.as_path()))
    }
}
