//! A training's parent. After each round it measures the policy that the round ran, and fits the
//! next. The same spec gives the same policies, so a training that is run again finds its finished
//! rounds in the cache.

use std::fs;

use kiln_mlgo::archive::{self, Entry};
use kiln_mlgo::training::{Project, Training};
use kiln_mlgo::{Brief, Usage, plan};
use kiln_proto::kinds::corpus::{Summary, Trained};
use kiln_proto::v1::{Failure, FailureClass, Job, LogLevel, Manifest};

use super::delivery::FAILURES_SHOWN;
use super::dispatch::Task;
use super::program::Program;
use super::results::{self, Results};
use super::work::{self, Plan, Work, pass_on};
use crate::context::Context;
use crate::failures::disk;
use crate::runner::{Done, Step};

/// The corpus, as the heuristic compiles it.
struct Corpus {
    baselines: Vec<Entry>,
    /// Each project, with its programs.
    projects: Vec<(Project, Vec<Program>)>,
    /// For each module that a program has: its place, its usage, and its project's place.
    modules: Vec<(usize, Usage, usize)>,
    warnings: Vec<String>,
}

pub(super) fn run(
    mut work: Work,
    plan: &Plan,
    manifest: &Manifest,
    mut children: &[Job],
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let baselines = results::baselines(&mut work, manifest, children, context)?;
    let corpus = Corpus::survey(baselines, &work, plan, manifest, context)?;
    let mut training = match work.step.round {
        0 => Training::new(
            corpus
                .projects
                .iter()
                .map(|(project, _)| project.clone())
                .collect(),
        ),
        _ => archive::decode(&work::read(
            work.step.training.as_ref(),
            "step.training",
            context,
        )?)
        .map_err(disk)?,
    };
    loop {
        if work.step.round > 0 {
            let results = Results::read(&work, children, context)?;
            corpus.learn(&mut training, &results, &work, plan, manifest, context)?;
            let proposed = training.propose(plan.rounds, plan.seed);
            let Some(policy) = proposed.map_err(|problem| {
                Failure::new(FailureClass::Deterministic, problem.to_string())
            })?
            else {
                return deliver(&training, corpus.warnings, &work, plan, context);
            };
            work.step.policy = Some(pass_on(|path| fs::write(path, policy.bytes()), context)?.0);
        }
        work.step.round += 1;
        let store = |path: &_| fs::write(path, archive::encode(&training)?);
        work.step.training = Some(pass_on(store, context)?.0);
        let tasks = work.uncached(manifest, corpus.tasks(&work, plan), context)?;
        if let Some(fan_out) = work.dispatch(manifest, &tasks, context)? {
            return Ok(fan_out);
        }
        children = &[];
    }
}

impl Corpus {
    /// A project is measured by the links that start with a module of its own, or else by its objects.
    fn survey(
        baselines: Vec<Entry>,
        work: &Work,
        plan: &Plan,
        manifest: &Manifest,
        context: &Context,
    ) -> Result<Self, Failure> {
        let faults = (manifest.modules.iter().zip(&baselines)).filter_map(|(module, entry)| {
            Some(results::describe(module, entry.outcome.as_ref().err()?))
        });
        let mut warnings = Vec::from_iter(faults.take(FAILURES_SHOWN));
        if baselines.iter().all(|entry| entry.outcome.is_err()) {
            let problem = format!("no module succeeded; the first failure is {}", warnings[0]);
            return Err(Failure::new(FailureClass::Deterministic, problem));
        }
        let (entries, mut linked) = (Vec::from_iter(&baselines), Vec::new());
        for link in &manifest.links {
            let program = Program::of(link, manifest, &baselines, context);
            match program.and_then(|it| Ok((it.measure(&entries, work, context)?, it))) {
                Ok((measured, program)) => linked.push((measured.size(), measured.usages, program)),
                Err(failure) if failure.class() == FailureClass::Storage => return Err(failure),
                Err(failure) => warnings.push(format!("left out, since {}", failure.message)),
            }
        }
        let (mut projects, mut modules) = (Vec::new(), Vec::new());
        for project in manifest.projects(&plan.hold_out, plan.seed)? {
            let is_own = |module: &usize| project.modules.binary_search(module).is_ok();
            let own = linked.extract_if(.., |(.., it)| {
                it.modules().next().as_ref().is_some_and(is_own)
            });
            let mut own = Vec::from_iter(own);
            let (has_links, mut seen) = (!own.is_empty(), std::collections::HashSet::new());
            if !has_links {
                let program = Program::without_link(project.modules.iter().copied());
                let measured = program.measure(&entries, work, context)?;
                own.push((measured.size(), measured.usages, program));
            }
            let usages = own
                .iter()
                .flat_map(|(_, usages, _)| usages)
                .filter(|(module, usage)| {
                    is_own(module)
                        && usage.is_linked()
                        && baselines[*module].outcome.is_ok()
                        && seen.insert(*module)
                });
            modules.extend(usages.map(|(module, usage)| (*module, usage.clone(), projects.len())));
            let figures = Project {
                name: project.name.to_owned(),
                held_out: project.held_out,
                modules: project.modules.len(),
                linked: has_links,
                sizes: vec![own.iter().map(|(size, ..)| size).sum()],
            };
            projects.push((
                figures,
                own.into_iter().map(|(.., program)| program).collect(),
            ));
        }
        Ok(Self {
            baselines,
            projects,
            modules,
            warnings,
        })
    }

    /// After the last round, policies are only measured.
    fn tasks(&self, work: &Work, plan: &Plan) -> Vec<Task> {
        let task = |(module, usage, project): &(usize, Usage, usize)| {
            let trials = if self.projects[*project].0.held_out || work.step.round > plan.rounds {
                0
            } else {
                plan.trials
            };
            let figures = self.baselines[*module].outcome.clone().unwrap_or_default();
            Task {
                module: *module,
                cost: plan::cost_of_code(&figures) * (1 + trials),
                brief: Some(Brief {
                    usage: usage.clone(),
                    trials,
                    ..Brief::default()
                }),
            }
        };
        self.modules.iter().map(task).collect()
    }

    /// Takes in a round's sizes and examples. A module that failed counts as the heuristic's.
    fn learn(
        &self,
        training: &mut Training,
        results: &Results,
        work: &Work,
        plan: &Plan,
        manifest: &Manifest,
        context: &Context,
    ) -> Result<(), Failure> {
        let tasks = self.tasks(work, plan);
        let labels = Vec::from_iter(
            tasks
                .iter()
                .map(|it| work.label(&manifest.modules[it.module], it.brief.as_ref())),
        );
        results.loss(&labels).map_or(Ok(()), Err)?;
        let (mut entries, mut fresh) = (Vec::from_iter(&self.baselines), Vec::new());
        for (&(module, _, project), label) in self.modules.iter().zip(&labels) {
            let entry = results.of(label).0;
            if let Ok(figures) = &entry.outcome {
                training.compiles += u64::from(figures.compiles);
                entries[module] = entry;
                fresh.push((project, entry));
            }
        }
        let examples = fresh
            .into_iter()
            .map(|(project, entry)| Ok((project, entry.bulk()?.examples)));
        if work.step.round <= plan.rounds {
            training
                .examples
                .add_round(examples, plan.seed)
                .map_err(disk)?;
        }
        let Some(policy) = work.policy(context)? else {
            return Ok(());
        };
        let size =
            |program: &Program| Ok::<_, Failure>(program.measure(&entries, work, context)?.size());
        let sizes = self
            .projects
            .iter()
            .map(|(_, programs)| programs.iter().map(size).sum());
        training.add(&policy, sizes.collect::<Result<_, _>>()?);
        context.log(LogLevel::Info, training.describe_latest());
        Ok(())
    }
}

fn deliver(
    training: &Training,
    mut warnings: Vec<String>,
    work: &Work,
    plan: &Plan,
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let clang = work.step.clang_version.clone();
    training
        .write(&context.outputs(), &clang, plan.seed)
        .map_err(disk)?;
    let ((best, name), projects) = (
        training.best().unwrap_or_default(),
        training.projects.iter(),
    );
    let summary = Trained {
        clang,
        rounds: plan.rounds,
        policy: name.to_owned(),
        examples: training.examples.len() as u64,
        compiles: training.compiles,
        training_saving: training.saving(best, false).unwrap_or(0.0),
        held_out_saving: training.saving(best, true),
        held_out: projects
            .filter(|it| it.held_out)
            .map(|it| it.name.clone())
            .collect(),
    };
    let gains = summary
        .training_saving
        .max(summary.held_out_saving.unwrap_or(0.0))
        > 0.0;
    let failure = (!gains).then(|| {
        let problem = "the policy gives no smaller code than the heuristic; give a larger corpus, or more --rounds";
        Failure::new(FailureClass::Deterministic, problem)
    });
    warnings.extend(match summary.held_out_saving {
        None => Some("the corpus is one project, so nothing shows how the policy does on other code".into()),
        Some(..=0.0) => Some("the policy does not shrink the held-out projects; use it only for those that it was trained on".into()),
        Some(_) => None,
    });
    (warnings.iter()).for_each(|warning| context.log(LogLevel::Warning, warning.clone()));
    Ok(Step::Done(Done {
        summary: Some(Summary::Policy(summary)),
        warnings,
        failure,
        ..Done::default()
    }))
}
