//! `kiln tune`: the search for the inlining decisions that give the smallest program.

use std::path::PathBuf;

use kiln_proto::kinds::corpus::{Summary, Totals};
use kiln_proto::v1::TuneSpec;

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::corpus::links::Links;
use crate::corpus::{self, Source, summary};
use crate::draft::{Draft, JobFileContext};
use crate::limits::CorpusLimits;
use crate::programs::Programs;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use kiln_client::{Error, Result};

const DEFAULT_BUDGET: u32 = 50;

impl Command for TuneSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "tune",
        "Search a corpus's inlining decisions for the smallest program",
    ));

    type Table = Source;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        draft(
            table.in_file("tune", file.path)?,
            file.limits.corpus,
            Vec::new(),
        )
    }

    fn present(summary: Summary) -> Presentation {
        summary::present(summary, savings)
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
    /// The folder for the objects, their decisions, the TFRecord and the report
    #[arg(long, value_name = "DIR", required_unless_present = "detach")]
    out: Option<PathBuf>,
    /// The most runs of clang for a module
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BUDGET)]
    budget: u32,
    /// The program's link, as a response file with clang's arguments [default: the corpus's]
    #[arg(long, value_name = "FILE")]
    link: Option<PathBuf>,
    /// Which program to tune, if the corpus has the links of several
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Start from this policy of `kiln train` [default: the built-in one]
    #[arg(long = "policy_path", alias = "policy-path", value_name = "POLICY")]
    policy_path: Option<PathBuf>,
    /// The program's link, as clang's arguments
    #[arg(last = true, value_name = "LINK")]
    link_arguments: Vec<String>,
    #[command(flatten)]
    programs: Programs,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl JobArgs for Args {
    fn prepare(mut self: Box<Self>, _: Output) -> Result<Option<Run>> {
        let source = &mut self.source;
        (source.budget, source.policy_path) = (Some(self.budget), self.policy_path);
        (source.link, source.program) = (self.link, self.program);
        let draft = draft(self.source, self.limits, self.link_arguments)?;
        Run::new(draft, self.scheduling, self.out).map(Some)
    }

    fn programs(&self) -> Result<Programs> {
        Ok(self.programs.clone())
    }
}

fn draft(mut source: Source, limits: CorpusLimits, link: Vec<String>) -> Result<Draft> {
    let links = match (source.link.take(), source.program.take(), link.is_empty()) {
        (None, name, true) => Links::One(name),
        (Some(file), None, true) => Links::File(file),
        (None, None, false) => Links::Arguments(link),
        _ => {
            let problem = "give only one of --link, --program and a link's arguments";
            return Err(Error::BadInput(problem.into()));
        }
    };
    let budget = source.budget.unwrap_or(DEFAULT_BUDGET);
    source.into_draft(limits, links, |parts| {
        parts.manifest.check_deliverable()?;
        let spec = TuneSpec {
            corpus: parts.corpus,
            options: parts.options,
            policy: parts.policy,
            budget,
            step: None,
        };
        Ok(spec.into())
    })
}

fn savings(totals: &Totals) -> Vec<(&'static str, String)> {
    let (compiles, improved) = (totals.compiles, totals.improved);
    let each = compiles as f64 / totals.modules as f64;
    let objects = summary::change(totals.default_size, totals.size);
    let program = match &totals.program {
        Some(it) => format!(
            "{}, linked as {}",
            summary::change(it.default_size, it.size),
            it.name
        ),
        None => "not measured; give its link with --link".to_owned(),
    };
    vec![
        ("compiles", format!("{compiles}, {each:.1} a module")),
        ("objects", format!("{objects}; {improved} modules shrank")),
        ("program", program),
    ]
}
