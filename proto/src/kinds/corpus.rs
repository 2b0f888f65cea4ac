//! The `trace` and `tune` kinds, and the corpus that they share.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::v1::{
    Blob, CompileOptions, Corpus, CorpusStep, Job, Manifest, Module, TraceSpec, TuneSpec,
};
use crate::validate::{self, at_most, ensure};
use crate::{BlobRef, Input, Invalid, Spec, time};

pub const RECORDS_FILE: &str = "trace.tfrecord";
pub const PERFORMANCE_FILE: &str = "performance.csv";
pub const REPORT_FILE: &str = "report.json";
const FILES: [&str; 4] = [RECORDS_FILE, PERFORMANCE_FILE, REPORT_FILE, "report.html"];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// Tracing a module and then tuning it can take four runs of clang before the first trial.
const LEAST_BUDGET: u32 = 5;
const MOST_BUDGET: u64 = 100_000;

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

fn inputs(corpus: Option<&Corpus>, step: Option<&CorpusStep>) -> Result<Vec<Input>, Invalid> {
    let corpus = corpus.ok_or_else(|| Invalid::missing("corpus"))?;
    let results = step.into_iter().flat_map(|step| &step.results);
    let others = corpus.packs.iter().chain(results).map(Some);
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
        inputs(self.corpus.as_ref(), self.step.as_ref())
    }

    fn outputs(&self) -> Vec<&str> {
        FILES.into()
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
        inputs(self.corpus.as_ref(), self.step.as_ref())
    }

    fn outputs(&self) -> Vec<&str> {
        [&FILES[..], &["objects", "decisions"]].concat()
    }

    /// Its modules are cached one by one, as parts.
    fn is_cacheable(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Summary {
    Corpus(Totals),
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batches {
    pub succeeded: u64,
    pub failed: u64,
    /// The size of each blob of results, by its digest.
    pub results: BTreeMap<String, u64>,
}

impl Batches {
    /// From a child of a job of either kind, once it has ended.
    pub fn of(child: &Job) -> Option<Self> {
        match (child.summary::<TraceSpec>()).or_else(|| child.summary::<TuneSpec>())? {
            Summary::Batches(batches) => Some(batches),
            Summary::Corpus(_) => None,
        }
    }
}

impl Module {
    /// Checks that the name stays inside any folder that it is joined to, even with an ending added.
    pub fn check_name(name: &str) -> Result<(), Invalid> {
        let inside = |part: &str| !matches!(part, "" | "." | "..");
        let problem = if !name.split('/').all(inside) {
            "must be a path inside the corpus, without .. or a leading /"
        } else if name.len() > 1000 || name.split('/').any(|part| part.len() > 252) {
            "is too long"
        } else if name.contains('\0') {
            "must not hold NUL"
        } else {
            return Ok(());
        };
        Err(Invalid::new(
            format!("module {:?}", format!("{name:.200}")),
            problem,
        ))
    }

    pub fn bytes(&self) -> u64 {
        let parts = [self.bitcode_bytes, self.command_bytes, self.index_bytes];
        parts.into_iter().fold(0, u64::saturating_add)
    }
}

impl Manifest {
    pub fn validate(&self) -> Result<(), Invalid> {
        ensure(!self.modules.is_empty(), "the corpus", "has no modules")?;
        let count = self.modules.len() as u64;
        at_most("the number of modules", count, Corpus::MAX_MODULES as u64)?;
        let mut names = HashSet::new();
        for module in &self.modules {
            Module::check_name(&module.name)?;
            let field = &format!("module {:?}", module.name);
            ensure(names.insert(&module.name), field, "is listed twice")?;
            let small = module.bytes() <= Corpus::MAX_MODULE_BYTES;
            ensure(small, field, "is over the limit of 1 GiB")?;
            let pack = self.packs.get(module.pack as usize);
            let end = module.offset.saturating_add(module.bytes());
            let inside = pack.is_some_and(|pack| end <= pack.size);
            ensure(inside, field, "lies outside its pack")?;
        }
        Ok(())
    }

    /// Tuning delivers a file for each module, so no module's may be another's folder.
    pub fn check_deliverable(&self) -> Result<(), Invalid> {
        let names: HashSet<_> = self.modules.iter().map(|module| &*module.name).collect();
        for name in &names {
            let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
            let taken = |folder: &&str| {
                names.contains(folder)
                    || folder
                        .strip_suffix(".in")
                        .is_some_and(|stem| names.contains(stem))
            };
            if let Some(folder) = folders.find(taken) {
                let problem = format!(
                    "needs the folder {folder:?}, which is another module's file; rename one"
                );
                return Err(Invalid::new(format!("module {name:?}"), problem));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(names: &[&str]) -> Manifest {
        let module = |name: &&str| Module {
            name: (*name).to_owned(),
            bitcode_bytes: 4,
            ..Module::default()
        };
        let pack = Blob {
            size: 4,
            ..Blob::default()
        };
        Manifest {
            modules: names.iter().map(module).collect(),
            packs: vec![pack],
        }
    }

    #[test]
    fn a_manifest_cannot_point_outside_its_corpus_or_its_packs() {
        assert_eq!(manifest(&["a b/é,\"x\".o", "-c"]).validate(), Ok(()));
        for names in [
            &["../a"][..],
            &["/a"],
            &["a/../../b"],
            &[""],
            &["a", "a"],
            &[],
        ] {
            assert!(manifest(names).validate().is_err(), "{names:?}");
        }
        let changes: [fn(&mut Module); 3] = [
            |m| m.pack = 1,
            |m| m.offset = u64::MAX,
            |m| m.index_bytes = 1,
        ];
        for change in changes {
            let mut manifest = manifest(&["a"]);
            change(&mut manifest.modules[0]);
            assert!(manifest.validate().unwrap_err().problem.contains("outside"));
        }
    }

    #[test]
    fn a_module_that_is_another_s_folder_cannot_be_delivered() {
        assert_eq!(manifest(&["a.o", "a/b.o"]).check_deliverable(), Ok(()));
        assert!(manifest(&["a", "a/b.o"]).check_deliverable().is_err());
        assert!(manifest(&["a", "a.in/b.o"]).check_deliverable().is_err());
    }
}
