//! The `trace`, `tune` and `train` kinds, and the corpus that they share.

mod manifest;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::v1::{Blob, CompileOptions, Corpus, CorpusStep, Job, TraceSpec, TrainSpec, TuneSpec};
use crate::validate::{self, at_most, ensure};
use crate::{BlobRef, Input, Invalid, Spec, time};

pub const RECORDS_FILE: &str = "trace.tfrecord";
pub const PERFORMANCE_FILE: &str = "performance.csv";
pub const REPORT_FILE: &str = "report.json";
pub const KEYS_FILE: &str = "keys.txt";
pub const PROGRAM_FILE: &str = "program";
const PAGE_FILE: &str = "report.html";
const FILES: [&str; 4] = [RECORDS_FILE, PERFORMANCE_FILE, REPORT_FILE, PAGE_FILE];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// With clang 19, tuning a module can take this many runs of clang without any trial.
const LEAST_BUDGET: u32 = 5;
const MOST_BUDGET: u64 = 100_000;
const MOST_ROUNDS: u64 = 100;
const MOST_TRIALS: u64 = 1000;

impl Corpus {
    /// A child's spec, which numbers this many, is well under the usual `max_spec`.
    pub const USUAL_MAX_MODULES: usize = 200_000;
    /// A job's process holds a row for each.
    const MAX_MODULES: usize = 10_000_000;
    /// A job's process holds one module in memory.
    pub const MAX_MODULE_BYTES: u64 = 1 << 30;
    /// The labels that give a child job's number of modules, and what it does to them.
    pub const MODULES_LABEL: &str = "modules";
    pub const PHASE_LABEL: &str = "phase";
}

fn inputs(
    corpus: Option<&Corpus>,
    step: Option<&CorpusStep>,
    policy: Option<&Blob>,
) -> Result<Vec<Input>, Invalid> {
    let corpus = corpus.ok_or_else(|| Invalid::missing("corpus"))?;
    let passed_on = step.into_iter().flat_map(|step| {
        let single = [&step.baselines, &step.briefs, &step.policy, &step.training];
        single.into_iter().flatten().chain(&step.results)
    });
    let others = corpus.packs.iter().chain(passed_on).chain(policy).map(Some);
    let blobs = [corpus.manifest.as_ref()].into_iter().chain(others);
    blobs.map(Input::by_digest).collect()
}

impl Input {
    fn by_digest(blob: Option<&Blob>) -> Result<Self, Invalid> {
        let blob = BlobRef::parse(blob).map_err(|error| error.within("corpus"))?;
        let path = blob.digest.to_string().into();
        Ok(Self { path, blob })
    }
}

impl CompileOptions {
    pub fn time_limit(&self) -> Duration {
        self.timeout
            .map_or(DEFAULT_TIMEOUT, |limit| time::from_wire(Some(limit)))
    }

    fn validate(&self) -> Result<(), Invalid> {
        let field = "compilation_timeout";
        validate::duration(field, self.timeout, 1)?;
        ensure(!self.time_limit().is_zero(), field, "must be above 0")?;
        let named = self.delete_flags.iter().all(|flag| !flag.is_empty());
        ensure(named, "delete_flags", "must not hold an empty flag")
    }
}

impl Spec for TraceSpec {
    type Summary = Summary;

    const CONFINED: bool = true;
    const USES_CLANG: bool = true;

    fn validate(&self) -> Result<(), Invalid> {
        let problem = "would leave the trace empty; leave it out";
        ensure(!self.omit_records, "omit_records", problem)?;
        self.options.iter().try_for_each(CompileOptions::validate)?;
        self.inputs().map(drop)
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        inputs(
            self.corpus.as_ref(),
            self.step.as_ref(),
            self.policy.as_ref(),
        )
    }

    fn outputs(&self) -> Vec<&str> {
        [&FILES[..], &[KEYS_FILE]].concat()
    }

    /// Its modules are cached one by one, as parts.
    fn is_cacheable(&self) -> bool {
        false
    }
}

impl Spec for TuneSpec {
    type Summary = Summary;

    const CONFINED: bool = true;
    const USES_CLANG: bool = true;

    fn validate(&self) -> Result<(), Invalid> {
        ensure(self.budget >= LEAST_BUDGET, "budget", "must be at least 5")?;
        at_most("budget", self.budget.into(), MOST_BUDGET)?;
        self.options.iter().try_for_each(CompileOptions::validate)?;
        self.inputs().map(drop)
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        inputs(
            self.corpus.as_ref(),
            self.step.as_ref(),
            self.policy.as_ref(),
        )
    }

    fn outputs(&self) -> Vec<&str> {
        [&FILES[..], &["objects", "decisions", PROGRAM_FILE]].concat()
    }

    /// Its modules are cached one by one, as parts.
    fn is_cacheable(&self) -> bool {
        false
    }
}

impl Spec for TrainSpec {
    type Summary = Summary;

    const CONFINED: bool = true;
    const USES_CLANG: bool = true;

    fn validate(&self) -> Result<(), Invalid> {
        for (field, value, most) in [
            ("rounds", self.rounds, MOST_ROUNDS),
            ("trials", self.trials, MOST_TRIALS),
        ] {
            ensure(value > 0, field, "must be at least 1")?;
            at_most(field, value.into(), most)?;
        }
        self.options.iter().try_for_each(CompileOptions::validate)?;
        self.inputs().map(drop)
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        inputs(self.corpus.as_ref(), self.step.as_ref(), None)
    }

    fn outputs(&self) -> Vec<&str> {
        vec!["policy.json", REPORT_FILE, PAGE_FILE]
    }

    /// Each round of each module is cached, as a part.
    fn is_cacheable(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Summary {
    Corpus(Totals),
    Policy(Trained),
    /// Of a child job.
    Batches(Batches),
}

/// Sizes and decisions are those of the modules that succeeded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Totals {
    /// Its version.
    pub clang: String,
    pub modules: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cached: u64,
    pub improved: u64,
    pub records: u64,
    pub decisions: u64,
    pub inlined: u64,
    pub overruled: u64,
    pub compiles: u64,
    pub default_size: u64,
    pub size: u64,
    /// Only tuning with a link has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<Program>,
}

/// As it is linked from the heuristic's objects, and from the tuned ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub default_size: u64,
    pub size: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trained {
    /// Its version.
    pub clang: String,
    pub rounds: u32,
    /// Which of them was the best, such as `round 3`.
    pub policy: String,
    pub examples: u64,
    pub compiles: u64,
    /// The mean share by which that policy shrinks each kind of project.
    pub training_saving: f64,
    pub held_out_saving: Option<f64>,
    pub held_out: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batches {
    pub succeeded: u64,
    pub failed: u64,
    /// The size of each blob of results, by its digest.
    pub results: BTreeMap<String, u64>,
}

impl Batches {
    /// From a child of a job of any of the kinds, once it has ended.
    pub fn of(child: &Job) -> Option<Self> {
        let summary = (child.summary::<TraceSpec>()).or_else(|| child.summary::<TuneSpec>());
        match summary.or_else(|| child.summary::<TrainSpec>())? {
            Summary::Batches(batches) => Some(batches),
            Summary::Corpus(_) | Summary::Policy(_) => None,
        }
    }
}
