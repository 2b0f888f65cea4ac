//! `kiln train`: learning an inlining policy from a corpus.

use std::path::PathBuf;

use kiln_client::Result;
use kiln_proto::kinds::corpus::Summary;
use kiln_proto::v1::TrainSpec;

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::corpus::links::Links;
use crate::corpus::{self, Source, summary};
use crate::draft::{Draft, JobFileContext};
use crate::limits::CorpusLimits;
use crate::programs::Programs;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;

const DEFAULT_ROUNDS: u32 = 8;
const DEFAULT_TRIALS: u32 = 4;

impl Command for TrainSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "train",
        "Learn an inlining policy for small code from a corpus",
    ));

    type Table = Source;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        draft(table.in_file("train", file.path)?, file.limits.corpus)
    }

    fn present(summary: Summary) -> Presentation {
        summary::present(summary, |_| Vec::new())
    }

    fn batched_modules(&self) -> Option<u64> {
        corpus::batched_modules(self.corpus.as_ref(), self.step.as_ref())
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    limits: CorpusLimits,
    /// The folder for the policy and its report
    #[arg(long, value_name = "POLICY", required_unless_present = "detach")]
    out: Option<PathBuf>,
    /// How many policies to fit, each from the runs of those before it
    #[arg(long, value_name = "N", default_value_t = DEFAULT_ROUNDS)]
    rounds: u32,
    /// The compiles of each module to learn from, in each round
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TRIALS)]
    trials: u32,
    /// The projects that only judge the policies [default: one in five]
    #[arg(
        long = "hold_out",
        alias = "hold-out",
        value_name = "PROJECT,...",
        value_delimiter = ','
    )]
    hold_out: Vec<String>,
    #[command(flatten)]
    programs: Programs,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl JobArgs for Args {
    fn prepare(mut self: Box<Self>, _: Output) -> Result<Option<Run>> {
        (self.source.rounds, self.source.trials) = (Some(self.rounds), Some(self.trials));
        self.source.hold_out = Some(self.hold_out);
        Run::new(draft(self.source, self.limits)?, self.scheduling, self.out).map(Some)
    }

    fn programs(&self) -> Result<Programs> {
        Ok(self.programs.clone())
    }
}

fn draft(mut source: Source, limits: CorpusLimits) -> Result<Draft> {
    let mut spec = TrainSpec {
        rounds: source.rounds.unwrap_or(DEFAULT_ROUNDS),
        trials: source.trials.unwrap_or(DEFAULT_TRIALS),
        seed: source.seed,
        hold_out: source.hold_out.take().unwrap_or_default(),
        ..TrainSpec::default()
    };
    source.into_draft(limits, Links::All, |parts| {
        parts.manifest.projects(&spec.hold_out, spec.seed)?;
        (spec.corpus, spec.options) = (parts.corpus, parts.options);
        Ok(spec.into())
    })
}
