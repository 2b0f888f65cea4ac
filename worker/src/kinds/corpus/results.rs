//! Collecting the results of a round, from the cache and from child jobs.

use std::collections::HashMap;

use kiln_mlgo::archive::{self, Entry};
use kiln_mlgo::{Cause, Fault};
use kiln_proto::kinds::corpus::Batches;
use kiln_proto::v1::{Blob, Failure, FailureClass, Job, JobState, Manifest, Module};

use super::work::{BASELINE, Work, label, pass_on};
use crate::context::Context;
use crate::failures::disk;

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

    pub(crate) fn of(&self, label: &str) -> (&Entry, bool) {
        let found = self.entries.get(label);
        found.map_or((&self.lost, false), |(entry, cached)| (entry, *cached))
    }

    /// The job's failure if a child ended without results, which is no fault of its modules.
    pub(crate) fn loss(&self, labels: &[String]) -> Option<Failure> {
        let lost = labels
            .iter()
            .filter(|label| !self.entries.contains_key(*label));
        let (lost, all) = (lost.count(), labels.len());
        let cause = &self.lost.outcome.as_ref().err()?.message;
        (lost > 0).then(|| {
            let problem = format!(
                "{lost} of {all} modules were lost, because {cause}; run it again, and the cache will have the others"
            );
            Failure::new(FailureClass::Deterministic, problem)
        })
    }
}

/// Each module's result with the heuristic. Round 0 collects them, and passes them on in one file.
pub(super) fn baselines(
    work: &mut Work,
    manifest: &Manifest,
    children: &[Job],
    context: &Context,
) -> Result<Vec<Entry>, Failure> {
    if work.step.round > 0 {
        let files = context.fetch(work.step.baselines.as_slice())?;
        let lists = files.iter().map(|file| archive::list(file).map_err(disk));
        let entries = lists.collect::<Result<Vec<_>, _>>()?.concat();
        return match entries.len() == manifest.modules.len() {
            true => Ok(entries.into_iter().map(|(_, entry)| entry).collect()),
            false => {
                Err(kiln_proto::Invalid::new("step.baselines", "does not match the corpus").into())
            }
        };
    }
    let results = Results::read(work, children, context)?;
    let labels = Vec::from_iter(
        manifest
            .modules
            .iter()
            .map(|module| label(module, BASELINE)),
    );
    // Such modules would pass for ones that cannot shrink.
    results.loss(&labels).map_or(Ok(()), Err)?;
    let entries = Vec::from_iter(labels.iter().map(|label| results.of(label).0.clone()));
    let write = |path: &_| {
        let mut file = archive::Writer::create(path)?;
        (labels.into_iter().zip(&entries))
            .try_for_each(|(label, entry)| file.copy(label, entry))?;
        file.finish()
    };
    work.step.baselines = Some(pass_on(write, context)?.0);
    Ok(entries)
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
