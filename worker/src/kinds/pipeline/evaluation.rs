//! The steps of a `pipeline` job that evaluates. A small set is one step. For a large one, the
//! first step quantises, children evaluate a part each, and the continuation compiles and reports.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use kiln_pim::{Evaluate, Request, SampleSet, Split, TALLY_FILE};
use kiln_proto::Invalid;
use kiln_proto::kinds::pipeline::summary::Summary;
use kiln_proto::kinds::pipeline::{EVALUATION_FILES, MAX_SHARDS, PipelineFile};
use kiln_proto::v1::{DatasetFile, Evaluation, EvaluationStep, Failure, FailureClass};
use kiln_proto::v1::{Job, JobState, PipelineSpec};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::{Compiler, NETWORK_FILE, child_failure};
use crate::datasets::Pinned;
use crate::failures::disk;
use crate::runner::Step;

impl Compiler<'_> {
    pub(super) fn evaluate(
        &self,
        spec: &PipelineSpec,
        evaluation: &Evaluation,
        mut request: Request,
    ) -> Result<Step<Summary>, Failure> {
        let network = evaluation
            .step
            .as_ref()
            .map(|step| self.path(PipelineFile::Network, step.network.as_ref()));
        let (out, observer) = (self.context.outputs(), &|event| self.observe(event));
        match evaluation.step.as_ref().zip(network.transpose()?) {
            None => {
                let (set, _pinned) = self.sample_set(evaluation)?;
                request.options.evaluate = Some(Evaluate::Samples(set));
                if request.options.segments.are_wanted() {
                    return self.fan_out_segments(spec, &request);
                }
                let split = kiln_pim::split_evaluation(&request, &out.join(NETWORK_FILE), observer);
                match split.map_err(|error| self.failure(error))? {
                    Some(split) => self.fan_out_evaluation(spec, evaluation, &split),
                    None => self.run(&request),
                }
            }
            Some((step, _)) if step.end == 0 && self.context.children.is_empty() => {
                Err(Invalid::new("evaluate.step", "is set by the job itself; leave it out").into())
            }
            Some((EvaluationStep { end: 0, .. }, network)) => {
                let parts = self
                    .context
                    .children
                    .iter()
                    .map(|child| self.fetch_part(child));
                let parts = parts.collect::<Result<_, _>>()?;
                request.options.evaluate = Some(Evaluate::Parts {
                    network: network.clone(),
                    parts,
                });
                match request.options.segments.are_wanted() {
                    true => {
                        self.finish(kiln_pim::join_segments(&request, &network, &out, observer))
                    }
                    false => self.run(&request),
                }
            }
            Some((step, network)) => {
                let ((set, _pinned), wanted) = (
                    self.sample_set(evaluation)?,
                    step.start as usize..step.end as usize,
                );
                let evaluated = wanted.len() as u64;
                kiln_pim::evaluate_part(
                    &request,
                    &network,
                    (&set, step.first as usize),
                    wanted,
                    &out,
                    observer,
                )
                .map_err(|error| self.failure(error))?;
                Ok(Step::success(Summary::Part { evaluated }))
            }
        }
    }

    /// A dataset's shards can be read for as long as they stay pinned.
    pub(super) fn sample_set(
        &self,
        evaluation: &Evaluation,
    ) -> Result<(SampleSet, Vec<Pinned>), Failure> {
        let uploaded = evaluation
            .shards
            .iter()
            .map(|file| self.path(PipelineFile::Shard, Some(file)));
        let (shards, pinned) = match &evaluation.dataset {
            Some(dataset) => self.link_dataset(dataset)?,
            None => (uploaded.collect::<Result<_, _>>()?, Vec::new()),
        };
        let labels = evaluation
            .labels
            .as_ref()
            .map(|file| self.path(PipelineFile::Labels, Some(file)));
        Ok((
            SampleSet {
                shards,
                labels: labels.transpose()?,
            },
            pinned,
        ))
    }

    /// Links each shard among the inputs, so that messages have its own name.
    fn link_dataset(&self, dataset: &DatasetFile) -> Result<(Vec<PathBuf>, Vec<Pinned>), Failure> {
        let whole = Pinned::in_dataset(dataset, &self.context.datasets)?;
        let paths = match whole.path().is_dir() {
            true => Vec::from_iter(
                kiln_pim::shards_in(&whole.path())
                    .map_err(disk)?
                    .iter()
                    .map(|name| Path::new(&dataset.path).join(name)),
            ),
            false => vec![dataset.path.clone().into()],
        };
        if !(1..=MAX_SHARDS).contains(&(paths.len() as u64)) {
            let problem = format!(
                "{dataset}: the folder has {} .npy and .npz files; give from 1 to {MAX_SHARDS}",
                paths.len()
            );
            return Err(Failure::new(FailureClass::BadInput, problem));
        }
        let mut open_files = getrlimit(Resource::Nofile);
        open_files.current = open_files.maximum;
        setrlimit(Resource::Nofile, open_files).map_err(|error| disk(error.into()))?;

        let folder = self.inputs.join(PipelineFile::Shard.folder());
        fs::create_dir_all(&folder).map_err(disk)?;
        let link = |path: PathBuf| {
            let shard = DatasetFile {
                name: dataset.name.clone(),
                path: path.to_string_lossy().into_owned(),
            };
            let (pinned, link) = (
                Pinned::in_dataset(&shard, &self.context.datasets)?,
                folder.join(path.file_name().unwrap_or_default()),
            );
            symlink(pinned.path(), &link).map_err(disk)?;
            Ok((link, pinned))
        };
        paths.into_iter().map(link).collect()
    }

    pub(super) fn fan_out_evaluation(
        &self,
        spec: &PipelineSpec,
        whole: &Evaluation,
        split: &Split,
    ) -> Result<Step<Summary>, Failure> {
        let network = self.context.pass_on(NETWORK_FILE)?;
        let step = EvaluationStep {
            network,
            ..EvaluationStep::default()
        };
        let with = |evaluation| PipelineSpec {
            evaluate: Some(evaluation),
            segment: None,
            ..spec.clone()
        };

        let child = |part: &Range<usize>| {
            let shards = whole.shards.iter().zip(&split.shards);
            let needed =
                shards.filter(|(_, numbers)| numbers.start < part.end && part.start < numbers.end);
            let first = needed
                .clone()
                .next()
                .map_or(0, |(_, numbers)| numbers.start as u64);
            let evaluation = Evaluation {
                shards: needed.map(|(file, _)| file.clone()).collect(),
                dataset: whole.dataset.clone(),
                labels: whole.labels.clone(),
                step: Some(EvaluationStep {
                    start: part.start as u64,
                    end: part.end as u64,
                    first,
                    ..step.clone()
                }),
            };
            self.child(
                format!("evaluate samples {} to {}", part.start, part.end - 1),
                with(evaluation),
            )
        };
        let children = split.parts.iter().map(child).collect();
        Ok(Step::fan_out(
            children,
            with(Evaluation {
                step: Some(step),
                ..Evaluation::default()
            }),
        ))
    }

    /// A child's outputs and its tally.
    fn fetch_part(&self, child: &Job) -> Result<[PathBuf; 2], Failure> {
        let files = child.result.iter().flat_map(|result| &result.files);
        let blob = |names: &[&str]| {
            files
                .clone()
                .find(|file| names.contains(&&*file.name))?
                .blob
                .clone()
        };
        if let (JobState::Succeeded, Some(outputs), Some(tally)) =
            (child.state(), blob(&EVALUATION_FILES), blob(&[TALLY_FILE]))
        {
            let paths = self.context.fetch(&[outputs, tally])?;
            return Ok([0, 1].map(|nth| paths[nth].clone()));
        }
        Err(child_failure(child, "a part of the evaluation"))
    }
}
