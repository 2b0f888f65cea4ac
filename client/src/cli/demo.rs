//! `kiln demo`: the built-in ResNet-18 on the built-in chip, verified on seeded inputs.

use std::path::PathBuf;

use kiln_proto::v1::pipeline_spec::{Model, Target, Verify};
use kiln_proto::v1::{JobRequest, PipelineSpec};

use super::run::{Draft, Run, Scheduling};
use crate::Result;

/// More than one, so that the stages really do work on different samples at once.
const SAMPLES: u32 = 2;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder for the program and the report
    #[arg(long, value_name = "DIR", default_value = "kiln-demo")]
    out: PathBuf,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl Args {
    pub fn prepare(self) -> Result<Run> {
        let spec = PipelineSpec {
            model: Some(Model::Zoo("resnet18".into())),
            target: Some(Target::BuiltinTarget("mesh64".into())),
            verify: Some(Verify::VerifySeeded(SAMPLES)),
            ..PipelineSpec::default()
        };
        let request = JobRequest {
            name: "demo".into(),
            ..JobRequest::new(spec)
        };
        Run::new(Draft::new(request), self.scheduling, Some(self.out))
    }
}
