//! Giving the modules that the cache lacks to child jobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use kiln_mlgo::plan::{self, Batch, Item};
use kiln_proto::kinds::corpus::Summary;
use kiln_proto::v1::{Corpus, CorpusStep, Failure, JobRequest, LogLevel, Manifest, ModuleBatch};
use kiln_proto::{BlobRef, time};
use prost::bytes::Bytes;

use super::work::Work;
use crate::context::Context;
use crate::runner::Step;
use crate::toolchain;

/// A continuation's spec lists them, and must stay well under the usual `max_spec`.
const MOST_CACHED_FILES: usize = 5000;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// One thing to do to one module.
#[derive(Clone, Copy)]
struct ModuleTask {
    module: u32,
    /// Without them, the module is traced.
    trials: Option<u32>,
}

impl Work {
    /// `costs` are those of one compile of each module. Notes the results that the cache has in the
    /// step, and returns a fan-out unless those are all.
    pub(super) fn dispatch(
        &mut self,
        manifest: &Manifest,
        costs: impl Iterator<Item = Duration>,
        context: &Context,
    ) -> Result<Option<Step<Summary>>, Failure> {
        let key = self.keys();
        let mut items = Vec::new();
        for ((number, module), cost) in (0..).zip(&manifest.modules).zip(costs) {
            let trials = self.step.trials.get(number as usize).copied();
            let cost = cost * (1 + trials.unwrap_or(0));
            let (work, file) = (
                ModuleTask {
                    module: number,
                    trials,
                },
                module.pack as usize,
            );
            items.push((key(module, trials), Item { work, cost, file }));
        }
        let cached =
            self.find_cached(items.iter().map(|(key, _)| key.clone()).collect(), context)?;
        items.retain(|(key, _)| !cached.contains(key));
        if items.is_empty() {
            return Ok(None);
        }
        let (count, all) = (items.len(), manifest.modules.len());
        let (phase, clang) = (self.phase(), &self.step.clang_version);
        context.log(
            LogLevel::Info,
            format!("{phase} {count} of {all} modules with {clang}"),
        );

        let batches = plan::batches(items.into_iter().map(|(_, item)| item).collect());
        let lanes = match self.options.max_parallel {
            0 => batches.into_iter().map(|batch| vec![batch]).collect(),
            count => plan::lanes(batches, count as usize),
        };
        let mut parent = context.assignment.request.clone().unwrap_or_default();
        parent.spec = None;
        let children = lanes.iter().map(|lane| self.child(lane, manifest, &parent));
        Ok(Some(self.continue_after(children.collect())))
    }

    /// The keys that need no compile.
    fn find_cached(
        &mut self,
        keys: Vec<Bytes>,
        context: &Context,
    ) -> Result<HashSet<Bytes>, Failure> {
        let mut files: BTreeMap<BlobRef, Vec<_>> = BTreeMap::new();
        for parts in context.find_parts(keys)? {
            let file = BlobRef::parse(parts.blob.as_ref())?;
            files.entry(file).or_default().extend(parts.keys);
        }
        let mut files = Vec::from_iter(files);
        files.sort_by_key(|(_, keys)| Reverse(keys.len()));
        files.truncate(MOST_CACHED_FILES);
        self.step.results = files.iter().map(|&(file, _)| file.into()).collect();
        Ok(files.into_iter().flat_map(|(_, keys)| keys).collect())
    }

    fn phase(&self) -> &'static str {
        if self.step.trials.is_empty() {
            "tracing"
        } else {
            "tuning"
        }
    }

    /// A job that compiles these batches one after the other.
    fn child(
        &self,
        lane: &[Batch<ModuleTask>],
        manifest: &Manifest,
        parent: &JobRequest,
    ) -> JobRequest {
        let tasks =
            |batch: &Batch<ModuleTask>| Vec::from_iter(batch.items.iter().map(|item| item.work));
        let lane_tasks: Vec<_> = lane.iter().map(tasks).collect();
        let batch = |tasks: &Vec<ModuleTask>| ModuleBatch {
            modules: tasks.iter().map(|task| task.module).collect(),
            trials: tasks.iter().filter_map(|task| task.trials).collect(),
        };
        let step = CorpusStep {
            toolchain: self.step.toolchain.clone(),
            misplaced_default: self.step.misplaced_default,
            batches: lane_tasks.iter().map(batch).collect(),
            ..CorpusStep::default()
        };
        let count = lane_tasks.iter().map(Vec::len).sum::<usize>();
        let first = lane_tasks.iter().flatten().next();
        let first = first.map_or("", |task| &manifest.modules[task.module as usize].name);
        let first = format!("{:.50}", first.replace(char::is_control, " "));
        // Modules that each keep to their own timeout must not fail their batch.
        let runs = |tasks: &Vec<ModuleTask>| {
            tasks
                .iter()
                .map(|task| u64::from(task.trials.unwrap_or(0)) + 3)
                .sum::<u64>()
        };
        let runs =
            u32::try_from(lane_tasks.iter().map(runs).max().unwrap_or(0)).unwrap_or(u32::MAX);
        let timeout = self
            .options
            .time_limit()
            .saturating_mul(runs)
            .saturating_add(parent.time_limit());

        let mut child = JobRequest {
            spec: Some(self.spec_at(step)),
            name: match count {
                1 => first,
                _ => format!("{first} and {} more", count - 1),
            },
            timeout: Some(time::to_wire(timeout.min(LONGEST_TIMEOUT))),
            estimated_cost: lane
                .first()
                .map_or(0.0, |batch| batch.costliest().as_secs_f64()),
            ..parent.clone()
        };
        child.labels.extend([
            (Corpus::MODULES_LABEL.into(), count.to_string()),
            (Corpus::PHASE_LABEL.into(), self.phase().into()),
        ]);
        let needs = child.requirements.get_or_insert_default();
        needs
            .labels
            .insert(toolchain::LABEL.into(), self.step.toolchain.clone());
        child
    }
}
