//! Giving the modules that the cache lacks to child jobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use kiln_mlgo::Brief;
use kiln_mlgo::plan::{self, Batch, Item};
use kiln_proto::kinds::corpus::Summary;
use kiln_proto::v1::{Corpus, CorpusStep, Failure, JobRequest, LogLevel, Manifest, ModuleBatch};
use kiln_proto::{BlobRef, time};
use prost::bytes::Bytes;

use super::briefs;
use super::work::{Goal, Work, pass_on};
use crate::context::Context;
use crate::runner::Step;
use crate::toolchain;

/// A continuation's spec lists them, and must stay well under the usual `max_spec`.
const MOST_CACHED_FILES: usize = 5000;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// What a round does to one module.
pub(crate) struct Task {
    /// Its place in the manifest.
    pub module: usize,
    pub cost: Duration,
    pub brief: Option<Brief>,
}

/// A task as a child is told of it: the module's place, and where its brief starts.
type ModuleTask = (u32, Option<u64>);

impl Work {
    /// Notes the results that the cache has in the step, and returns the tasks that are left.
    pub(super) fn uncached(
        &mut self,
        manifest: &Manifest,
        mut tasks: Vec<Task>,
        context: &Context,
    ) -> Result<Vec<Task>, Failure> {
        let (key, work) = (self.keys(), self.clone());
        let key =
            |task: &Task| key(&work.label(&manifest.modules[task.module], task.brief.as_ref()));
        let cached = self.find_cached(tasks.iter().map(key).collect(), context)?;
        tasks.retain(|task| !cached.contains(&key(task)));
        Ok(tasks)
    }

    /// A fan-out, unless there are no tasks.
    pub(super) fn dispatch(
        &mut self,
        manifest: &Manifest,
        tasks: &[Task],
        context: &Context,
    ) -> Result<Option<Step<Summary>>, Failure> {
        let mut starts = Vec::new().into_iter();
        if tasks.iter().any(|task| task.brief.is_some()) {
            let all = tasks.iter().filter_map(|task| task.brief.as_ref());
            let (blob, places) = pass_on(|path| briefs::write(path, all), context)?;
            (self.step.briefs, starts) = (Some(blob), places.into_iter());
        }
        let items = Vec::from_iter(tasks.iter().map(|task| Item {
            work: (task.module as u32, starts.next()),
            cost: task.cost,
            file: manifest.modules[task.module].pack as usize,
        }));
        if items.is_empty() {
            return Ok(None);
        }
        let (count, all) = (items.len(), manifest.modules.len());
        let (phase, clang) = (self.phase(), &self.step.clang_version);
        context.log(
            LogLevel::Info,
            format!("{phase} {count} of {all} modules with {clang}"),
        );

        let batches = plan::batches(items);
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

    fn phase(&self) -> String {
        match (&self.goal, self.step.round) {
            (Goal::Trace, _) | (_, 0) => "tracing".into(),
            (Goal::Tune { .. }, _) => "tuning".into(),
            (Goal::Train(plan), round) if round > plan.rounds => "measuring".into(),
            (Goal::Train(plan), round) => format!("training (round {round} of {})", plan.rounds),
        }
    }

    /// The most runs of clang for one module in this round.
    fn most_runs(&self) -> u32 {
        match (&self.goal, self.step.round) {
            (Goal::Trace, _) | (_, 0) => 3,
            (Goal::Tune { budget }, _) => *budget,
            (Goal::Train(plan), _) => plan.trials + 1,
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
            modules: tasks.iter().map(|&(module, _)| module).collect(),
            briefs: tasks.iter().filter_map(|&(_, brief)| brief).collect(),
            ..ModuleBatch::default()
        };
        let step = CorpusStep {
            toolchain: self.step.toolchain.clone(),
            misplaced_default: self.step.misplaced_default,
            round: self.step.round,
            briefs: self.step.briefs.clone(),
            policy: self.step.policy.clone(),
            program: self.step.program.clone(),
            batches: lane_tasks.iter().map(batch).collect(),
            ..CorpusStep::default()
        };
        let count = lane_tasks.iter().map(Vec::len).sum::<usize>();
        let first = lane_tasks.iter().flatten().next();
        let first = first.map_or("", |task| &manifest.modules[task.0 as usize].name);
        let first = format!("{:.50}", first.replace(char::is_control, " "));
        // Modules that each keep to their own timeout must not fail their batch.
        let longest = lane_tasks.iter().map(Vec::len).max().unwrap_or(0);
        let runs = self.most_runs().saturating_mul(longest as u32);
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
            (Corpus::PHASE_LABEL.into(), self.phase()),
        ]);
        let needs = child.requirements.get_or_insert_default();
        needs
            .labels
            .insert(toolchain::LABEL.into(), self.step.toolchain.clone());
        child
    }
}
