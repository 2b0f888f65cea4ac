//! `kiln tune`: the search for the inlining decisions that give the smallest code.

use std::path::PathBuf;

use kiln_proto::kinds::corpus::{Summary, Totals};
use kiln_proto::v1::TuneSpec;

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::corpus::{Source, summary};
use crate::draft::{Draft, JobFileContext};
use crate::limits::CorpusLimits;
use crate::programs::Programs;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use kiln_client::Result;

const DEFAULT_BUDGET: u32 = 50;

impl Command for TuneSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "tune",
        "Search a corpus's inlining decisions for the smallest code",
    ));

    type Table = Source;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        let budget = table.budget.unwrap_or(DEFAULT_BUDGET);
        draft(table.beside(file.path), file.limits.corpus, budget)
    }

    fn present(summary: Summary) -> Presentation {
        summary::present(summary, savings)
    }

    fn batched_modules(&self) -> Option<u64> {
        Some(
            self.corpus
                .as_ref()
                .filter(|_| self.step.is_none())?
                .modules
                .into(),
        )
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    limits: CorpusLimits,
    /// The folder for the objects, their decisions, the TFRecord and the report
    #[arg(long, value_name = "DIR", required_unless_present = "detach")]
    out: Option<PathBuf>,
    /// The most runs of clang for a module, on average
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BUDGET)]
    budget: u32,
    #[command(flatten)]
    programs: Programs,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        let draft = draft(self.source, self.limits, self.budget)?;
        Run::new(draft, self.scheduling, self.out).map(Some)
    }

    fn programs(&self) -> Programs {
        self.programs.clone()
    }
}

fn draft(source: Source, limits: CorpusLimits, budget: u32) -> Result<Draft> {
    source.into_draft(limits, |manifest, corpus, options| {
        manifest.check_deliverable()?;
        let spec = TuneSpec {
            corpus: Some(corpus),
            options: Some(options),
            budget,
            step: None,
        };
        Ok(spec.into())
    })
}

fn savings(totals: &Totals) -> Vec<(&'static str, String)> {
    let Totals {
        size,
        default_size,
        compiles,
        improved,
        ..
    } = *totals;
    let saved = 100.0 * default_size.saturating_sub(size) as f64 / default_size.max(1) as f64;
    let each = compiles as f64 / totals.modules as f64;
    vec![
        ("compiles", format!("{compiles}, {each:.1} a module")),
        (
            "size",
            format!("{default_size} to {size} bytes, {saved:.2}% less; {improved} modules shrank"),
        ),
    ]
}
