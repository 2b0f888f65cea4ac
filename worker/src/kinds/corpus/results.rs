//! Collecting the results of a corpus, from the cache and from child jobs, into the job's files.

use std::collections::HashMap;

use kiln_mlgo::archive::{self, Entry};
use kiln_mlgo::report::{self, Row, Setting, Totals};
use kiln_mlgo::{Cause, Fault};
use kiln_proto::kinds::corpus::{self, Batches, Summary};
use kiln_proto::v1::{Blob, Failure, FailureClass, Job, JobState, LogLevel, Manifest, Module};

use super::work::{Work, label};
use crate::context::Context;
use crate::failures::disk;
use crate::runner::{Done, Step};

/// The report has them all.
const FAILURES_SHOWN: usize = 20;

pub(crate) struct Results {
    /// By module's label, with whether it came from the cache.
    entries: HashMap<String, (Entry, bool)>,
    /// For the modules of children that failed as a whole.
    lost: Entry,
}

impl Results {
    pub(crate) fn read(work: &Work, children: &[Job], context: &Context) -> Result<Self, Failure> {
        let fresh: Vec<_> = children.iter().flat_map(archives_of).collect();
        let mut entries = HashMap::new();
        for (archives, cached) in [(&work.step.results, true), (&fresh, false)] {
            for path in context.fetch(archives)? {
                for (label, entry) in archive::list(&path).map_err(disk)? {
                    // A cached file also holds its batch's failures, which have been tried again.
                    if !cached || entry.outcome.is_ok() {
                        entries.insert(label, (entry, cached));
                    }
                }
            }
        }
        let unsuccessful = children
            .iter()
            .find(|child| child.state() != JobState::Succeeded);
        let cause = match unsuccessful.map(|child| (child, &child.failure)) {
            Some((child, Some(failure))) => format!("job {} failed: {}", child.id, failure.message),
            Some((child, None)) => format!("job {} was {}", child.id, child.state()),
            None => "no job gave a result for it".to_owned(),
        };
        let lost = Cause::Lost.fault(cause).into();
        Ok(Self { entries, lost })
    }

    pub(crate) fn of(&self, module: &Module, trials: Option<u32>) -> (&Entry, bool) {
        let found = self.entries.get(&label(module, trials));
        found.map_or((&self.lost, false), |(entry, cached)| (entry, *cached))
    }

    /// The job's failure if a child ended without results, which is no fault of its modules.
    pub(crate) fn loss(&self, manifest: &Manifest, trials: &[u32]) -> Option<Failure> {
        let modules = manifest.modules.iter().enumerate();
        let lost = modules.filter(|(number, module)| {
            !(self.entries).contains_key(&label(module, trials.get(*number).copied()))
        });
        let (lost, all) = (lost.count(), manifest.modules.len());
        let cause = &self.lost.outcome.as_ref().err()?.message;
        (lost > 0).then(|| {
            let problem = format!(
                "{lost} of {all} modules were lost, because {cause}; run it again, and the cache will have the others"
            );
            Failure::new(FailureClass::Deterministic, problem)
        })
    }

    pub(crate) fn deliver(
        &self,
        work: &Work,
        manifest: &Manifest,
        context: &Context,
    ) -> Result<Step<Summary>, Failure> {
        let (mut rows, mut warnings) = (Vec::new(), Vec::new());
        for (number, module) in manifest.modules.iter().enumerate() {
            let (entry, cached) = self.of(module, work.step.trials.get(number).copied());
            if let (Err(fault), ..FAILURES_SHOWN) = (&entry.outcome, warnings.len()) {
                warnings.push(describe(module, fault));
            }
            rows.push(Row {
                name: &module.name,
                bitcode_bytes: module.bitcode_bytes,
                cached,
                entry,
            });
        }
        let setting = Setting {
            clang: &work.step.clang_version,
            budget: work.budget,
            earlier_compiles: work.step.earlier_compiles,
        };
        let totals = report::write(&context.outputs(), &setting, &rows).map_err(disk)?;
        let failure = (self.loss(manifest, &work.step.trials))
            .or_else(|| shortfall(&totals, work.budget.is_some(), warnings.first()));
        if let more @ 1.. = totals.failed - warnings.len() as u64 {
            warnings.push(format!("{more} more modules failed; the report lists them"));
        }
        for warning in &warnings {
            context.log(LogLevel::Warning, warning.clone());
        }
        let summary = corpus::Totals {
            clang: setting.clang.to_owned(),
            modules: totals.modules,
            succeeded: totals.succeeded,
            failed: totals.failed,
            cached: totals.cached,
            improved: totals.improved,
            records: totals.records,
            decisions: totals.decisions,
            inlined: totals.inlined,
            overruled: totals.overruled,
            compiles: totals.compiles,
            default_size: totals.default_size,
            size: totals.size,
        };
        Ok(Step::Done(Done {
            summary: Some(Summary::Corpus(summary)),
            warnings,
            failure,
            ..Done::default()
        }))
    }
}

/// Why the modules that succeeded are no answer, if they are not.
fn shortfall(totals: &Totals, tuning: bool, first_failure: Option<&String>) -> Option<Failure> {
    let (failed, all) = (totals.failed, totals.modules);
    let problem = match first_failure {
        Some(first) if totals.succeeded == 0 => {
            format!("no module succeeded; the first failure is {first}")
        }
        Some(first) if tuning && failed >= totals.succeeded => format!(
            "{failed} of {all} modules failed, and have no object; mend them, or leave them out with --module_filter. The first failure is {first}"
        ),
        _ if totals.records == 0 => format!(
            "clang offered no call site to inline in the {} modules that it compiled, so there are no records; \
             build the corpus with -Oz or -O2, since -O0 and -fno-inline leave none",
            totals.succeeded
        ),
        _ => return None,
    };
    Some(Failure::new(FailureClass::Deterministic, problem))
}

pub(crate) fn describe(module: &Module, fault: &Fault) -> String {
    let name = module.name.replace(char::is_control, " ");
    format!("{name}: {}", fault.message.replace('\n', "\n    "))
}

fn archives_of(child: &Job) -> Vec<Blob> {
    let archives = Batches::of(child)
        .map(|batches| batches.results)
        .unwrap_or_default();
    let blob = |(sha256, size)| Blob { sha256, size };
    archives.into_iter().map(blob).collect()
}
