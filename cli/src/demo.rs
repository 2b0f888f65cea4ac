//! `kiln demo`: the built-in ResNet-18 on the built-in chip, verified on seeded inputs.

use std::path::PathBuf;

use kiln_proto::v1::PipelineSpec;
use kiln_proto::v1::pipeline_spec::{Model, Target, Verify};

use crate::draft::Draft;
use crate::run::Run;
use crate::scheduling::Scheduling;
use kiln_client::{Inputs, Result};

/// Enough to judge the outputs by, and for the stages to work on different samples at once.
const SAMPLES: u32 = 4;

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
        let draft = Draft::new("demo", spec, Inputs::default());
        Run::new(draft, self.scheduling, Some(self.out))
    }
}
