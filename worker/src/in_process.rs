//! Runs a job in the caller's process, with no coordinator. Its steps and children run in turn,
//! and nothing is cached or retried. This suits the kinds that start no other program.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::os::unix::fs::symlink;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kiln_client::LocalBlob;
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::v1::{
    Assignment, ChildCounts, Failure, FailureClass, Job, JobRequest, JobState, Outcome, Parts,
    WatchJobResponse,
};
use kiln_proto::{BlobRef, JobId};

use crate::context::{Context, Supervisor};
use crate::failures::{disk, storage};
use crate::folders::{INPUTS, OUTPUTS};
use crate::messages::{ChildRequest, Event, Task};
use crate::{datasets, kinds, result_files};

/// Is told what a watcher of the job would be, and says whether to go on.
pub type Watcher = dyn Fn(&WatchJobResponse) -> ControlFlow<()> + Send + Sync;

/// Unwinds an engine from wherever it last reported its progress.
struct Stopped;

/// Clones share the files.
#[derive(Clone)]
pub struct InProcess(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    datasets: BTreeMap<String, String>,
    blobs: Mutex<BTreeMap<BlobRef, PathBuf>>,
    watcher: Box<Watcher>,
}

/// One step of a job.
struct Step {
    farm: InProcess,
    scratch: PathBuf,
    /// The top job, as its watcher sees it meanwhile.
    shown: Job,
}

impl InProcess {
    /// Files that the jobs make stay in `folder`, which the caller removes.
    pub fn new(
        folder: &Path,
        inputs: &[LocalBlob],
        datasets: &BTreeMap<String, PathBuf>,
        watcher: Box<Watcher>,
    ) -> crate::Result<Self> {
        let blobs = inputs.iter().map(|it| (it.blob, it.path.clone()));
        Ok(Self(Arc::new(Shared {
            folder: folder.to_owned(),
            datasets: datasets::roots(datasets)?,
            blobs: Mutex::new(blobs.collect()),
            watcher,
        })))
    }

    /// The ended job. It is cancelled if the watcher has said so.
    pub fn run(&self, request: JobRequest) -> Job {
        let ran = panic::catch_unwind(AssertUnwindSafe(|| self.job(request.clone(), None)));
        ran.unwrap_or_else(|_| Job {
            state: JobState::Cancelled.into(),
            ..running(request)
        })
    }

    /// Where an input, or a file of a result, is.
    pub fn path(&self, blob: BlobRef) -> Option<PathBuf> {
        self.blobs().get(&blob).cloned()
    }

    fn blobs(&self) -> MutexGuard<'_, BTreeMap<BlobRef, PathBuf>> {
        self.0.blobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `top` is the top job, if this is one of its descendants.
    fn job(&self, mut request: JobRequest, top: Option<&Job>) -> Job {
        let (job, mut children, mut number) = (running(request.clone()), Vec::new(), 0);
        let outcome = loop {
            let step = self.step(&request, number, children, top.unwrap_or(&job));
            let mut outcome = step.unwrap_or_else(Outcome::from);
            let Some(fan_out) = outcome.fan_out.take() else {
                break outcome;
            };
            (request.spec, children, number) = (fan_out.continuation, Vec::new(), number + 1);
            let mut counts = ChildCounts {
                total: fan_out.children.len() as u64,
                ..ChildCounts::default()
            };
            for child in fan_out.children {
                let counted = Job {
                    children: Some(counts),
                    ..job.clone()
                };
                let child = self.job(child, Some(top.unwrap_or(&counted)));
                counts.ended += 1;
                counts.succeeded += u64::from(child.state() == JobState::Succeeded);
                children.push(child);
            }
        };
        Job {
            state: match outcome.failure {
                None => JobState::Succeeded.into(),
                Some(_) => JobState::Failed.into(),
            },
            result: outcome.result,
            failure: outcome.failure,
            ..job
        }
    }

    fn step(
        &self,
        request: &JobRequest,
        number: u32,
        children: Vec<Job>,
        shown: &Job,
    ) -> Result<Outcome, Failure> {
        let scratch = tempfile::tempdir_in(&self.0.folder).map_err(disk)?;
        let step = Arc::new(Step {
            farm: self.clone(),
            scratch: scratch.path().to_owned(),
            shown: shown.clone(),
        });
        for folder in [INPUTS, OUTPUTS] {
            fs::create_dir(step.scratch.join(folder)).map_err(disk)?;
        }
        for input in request.required_spec()?.inputs()? {
            step.fetch(input.blob, &input.path)?;
        }
        let task = Task {
            assignment: Assignment {
                request: Some(request.clone()),
                step: number,
                ..Assignment::default()
            },
            datasets: self.0.datasets.clone(),
            memory_limit: u64::MAX,
            children,
            ..Task::default()
        };
        let context = Context::new(task, step.scratch.clone(), step.clone());
        let mut outcome = match panic::catch_unwind(AssertUnwindSafe(|| kinds::run(&context))) {
            Ok(outcome) => outcome?,
            Err(cause) if cause.is::<Stopped>() => panic::resume_unwind(cause),
            Err(_) => {
                let problem =
                    "the engine hit a bug in Kiln; please report it, with what it printed";
                return Err(Failure::new(FailureClass::Deterministic, problem));
            }
        };
        if let Some(result) = &mut outcome.result {
            let listed = result_files::list(&context.outputs());
            let (files, blobs) = listed.map_err(|error| storage("store the result", error))?;
            blobs.iter().try_for_each(|file| self.keep(file))?;
            result.files = files;
        }
        Ok(outcome)
    }

    fn keep(&self, file: &LocalBlob) -> Result<(), Failure> {
        let path = self.0.folder.join(file.blob.digest.to_string());
        fs::rename(&file.path, &path).map_err(disk)?;
        self.blobs().insert(file.blob, path);
        Ok(())
    }
}

fn running(request: JobRequest) -> Job {
    let kind = request.spec.as_ref().and_then(|it| it.kind_name().ok());
    Job {
        id: JobId::generate().to_string(),
        kind: kind.unwrap_or_default().to_owned(),
        state: JobState::Running.into(),
        request: Some(request),
        ..Job::default()
    }
}

impl Step {
    /// Puts a blob among the inputs. A model's files must really lie in its folder.
    fn fetch(&self, blob: BlobRef, name: &Path) -> Result<(), Failure> {
        let source = self.farm.path(blob);
        let source = source.ok_or_else(|| storage("fetch an input", name.display()))?;
        let (source, path) = (
            source.canonicalize().map_err(disk)?,
            self.scratch.join(INPUTS).join(name),
        );
        fs::create_dir_all(path.parent().unwrap_or(&path)).map_err(disk)?;
        let placed = match name.iter().any(|it| it == PipelineFile::Model.folder()) {
            true => fs::copy(source, path).map(drop),
            false => symlink(source, path),
        };
        placed.map_err(disk)
    }
}

impl Supervisor for Step {
    fn send(&self, event: Event) {
        let update = WatchJobResponse {
            job: Some(Job {
                progress: event.progress.clone(),
                ..self.shown.clone()
            })
            .filter(|job| job.progress.is_some()),
            // A child's log is its own.
            lines: Vec::from_iter(event.line.filter(|_| self.shown.children.is_none())),
        };
        if (self.farm.0.watcher)(&update).is_break() {
            panic::resume_unwind(Box::new(Stopped));
        }
    }

    fn ask(&self, request: ChildRequest) -> Result<Vec<Parts>, Failure> {
        for blob in &request.fetch {
            let blob = BlobRef::parse(Some(blob))?;
            self.fetch(blob, blob.digest.to_string().as_ref())?;
        }
        let Some(keep) = request.keep else {
            return Ok(Vec::new());
        };
        let file = LocalBlob::read(&self.scratch.join(OUTPUTS).join(keep.output));
        let file = file.map_err(|error| storage("store the result", error))?;
        self.farm.keep(&file)?;
        Ok(vec![Parts {
            blob: Some(file.blob.into()),
            keys: Vec::new(),
        }])
    }
}
