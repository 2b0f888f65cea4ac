//! The steps of a `pipeline` job whose model is cut into segments. The first quantises and cuts,
//! children compile a segment each, and the continuation joins, verifies and reports. With a
//! large evaluation it fans out once more before that.

use std::fs;

use kiln_pim::{Evaluate, Request};
use kiln_pim_machine::bundle::segment_folder;
use kiln_pim_machine::target::Loaded;
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::kinds::pipeline::summary::Summary;
use kiln_proto::v1::{Failure, Job, JobState, PipelineSpec, SegmentStep};
use kiln_proto::{Input, Invalid};

use super::{Compiler, NETWORK_FILE, child_failure};
use crate::failures::disk;
use crate::runner::Step;

impl Compiler<'_> {
    pub(super) fn fan_out_segments(
        &self,
        spec: &PipelineSpec,
        request: &Request,
    ) -> Result<Step<Summary>, Failure> {
        let (out, name) = (self.context.outputs(), |index| {
            format!("segment-{index}.bin")
        });
        let split = kiln_pim::split_segments(
            request,
            &out.join(NETWORK_FILE),
            |index| out.join(name(index)),
            &|event| self.observe(event),
        );
        let child = |index: usize| {
            let network = self.context.pass_on(&name(index))?;
            let own = PipelineSpec {
                target: spec.target.clone(),
                target_name: spec.target_name.clone(),
                device: spec.device.clone(),
                options: spec.options.clone(),
                segment: Some(SegmentStep {
                    network,
                    is_continuation: false,
                }),
                ..PipelineSpec::default()
            };
            Ok(self.child(format!("segment {index}"), own))
        };
        let children = (0..split.map_err(|error| self.failure(error))?)
            .map(child)
            .collect::<Result<_, Failure>>()?;
        let segment = Some(SegmentStep {
            network: self.context.pass_on(NETWORK_FILE)?,
            is_continuation: true,
        });
        Ok(Step::fan_out(
            children,
            PipelineSpec {
                segment,
                ..spec.clone()
            },
        ))
    }

    pub(super) fn segment_step(
        &self,
        spec: &PipelineSpec,
        step: &SegmentStep,
        target: Loaded,
    ) -> Result<Step<Summary>, Failure> {
        let network = self.path(PipelineFile::Network, step.network.as_ref())?;
        let (out, observer) = (self.context.outputs(), &|event| self.observe(event));
        if !step.is_continuation {
            let options = self.options(spec, Vec::new())?;
            return self.finish(kiln_pim::compile_segment(
                &network,
                &target.target,
                &options,
                &out,
                observer,
            ));
        }
        if self.context.children.is_empty() {
            return Err(Invalid::new("segment", "is set by the job itself; leave it out").into());
        }
        for (index, child) in self.context.children.iter().enumerate() {
            self.fetch_segment(index, child)?;
        }
        let mut request = self.request(spec, target)?;
        let set = spec
            .evaluate
            .as_ref()
            .map(|it| self.sample_set(it))
            .transpose()?;
        request.options.evaluate = set
            .as_ref()
            .map(|(set, _pinned)| Evaluate::Samples(set.clone()));
        if let Some(evaluation) = &spec.evaluate {
            let passed_on = out.join(NETWORK_FILE);
            let split =
                kiln_pim::split_chain_evaluation(&request, &network, &out, &passed_on, observer);
            if let Some(split) = split.map_err(|error| self.failure(error))? {
                return self.fan_out_evaluation(spec, evaluation, &split);
            }
        }
        self.finish(kiln_pim::join_segments(&request, &network, &out, observer))
    }

    /// Puts a child's files among the outputs.
    fn fetch_segment(&self, index: usize, child: &Job) -> Result<(), Failure> {
        if child.state() != JobState::Succeeded {
            let mut failure = child_failure(child, "which compiled it");
            failure.message = format!("segment {index}: {}", failure.message);
            return Err(failure);
        }
        let files = Vec::from_iter(child.result.iter().flat_map(|result| &result.files));
        let blobs = Vec::from_iter(
            files
                .iter()
                .map(|file| file.blob.clone().unwrap_or_default()),
        );
        for (file, fetched) in files.into_iter().zip(self.context.fetch(&blobs)?) {
            let path = self
                .context
                .outputs()
                .join(Input::in_folder(&segment_folder(index), Some(file))?.path);
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .map_err(disk)?;
            fs::copy(fetched, path).map_err(disk)?;
        }
        Ok(())
    }
}
