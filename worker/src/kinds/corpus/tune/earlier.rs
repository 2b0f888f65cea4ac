//! The results of a module's tunings with smaller budgets, from the cache.

use std::collections::HashMap;

use kiln_mlgo::archive::{self, Entry};
use kiln_proto::v1::{Failure, LogLevel, Manifest, Module};

use super::super::dispatch::Task;
use super::super::work::{TUNING, Work, label};
use crate::context::Context;
use crate::failures::disk;

/// The result of each module with this budget, or its latest one.
pub(super) fn find(
    modules: &[&Module],
    budget: Option<u32>,
    work: &Work,
    context: &Context,
) -> Result<Vec<Option<Entry>>, Failure> {
    let task = budget.map_or(TUNING.to_owned(), |budget| format!("{TUNING} {budget}"));
    let (key, mut found) = (work.keys(), HashMap::new());
    let keys = Vec::from_iter(modules.iter().map(|module| key(&label(module, &task))));
    for parts in context.find_parts(keys.clone())? {
        for file in context.fetch(parts.blob.as_slice())? {
            for (label, entry) in archive::list(&file).map_err(disk)? {
                let bare = label.rsplit_once(' ').filter(|_| budget.is_none());
                let own = key(bare.map_or(&label, |(bare, _budget)| bare));
                if parts.keys.contains(&own) && entry.outcome.is_ok() {
                    found.insert(own, entry);
                }
            }
        }
    }
    Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
}

/// Has each search go on from the module's latest one, if that had a smaller budget.
pub(super) fn resume(
    work: &Work,
    budget: u32,
    manifest: &Manifest,
    tasks: &mut [Task],
    context: &Context,
) -> Result<(), Failure> {
    let modules = Vec::from_iter(tasks.iter().map(|task| &manifest.modules[task.module]));
    let mut resumed = 0;
    for (task, latest) in tasks.iter_mut().zip(find(&modules, None, work, context)?) {
        if let (Some(entry), Some(brief)) = (latest, &mut task.brief) {
            brief.earlier = entry
                .bulk()
                .map_err(disk)?
                .tuning
                .filter(|it| it.budget < budget);
            resumed += usize::from(brief.earlier.is_some());
        }
    }
    if resumed > 0 {
        context.log(
            LogLevel::Info,
            format!("{resumed} modules go on from a smaller budget"),
        );
    }
    Ok(())
}
