//! A tuning's parent: it briefs the searches, and then chooses the objects to deliver.

mod earlier;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use kiln_mlgo::archive::Entry;
use kiln_mlgo::report::{self, Row, Setting, Tuned};
use kiln_mlgo::{Brief, Usage, plan};
use kiln_proto::Invalid;
use kiln_proto::kinds::corpus::{PROGRAM_FILE, Summary};
use kiln_proto::v1::{Failure, Job, LogLevel, Manifest};

use super::delivery;
use super::dispatch::Task;
use super::program::{Measured, Program, layout};
use super::results::{self, Results};
use super::work::Work;
use crate::context::Context;
use crate::failures::disk;
use crate::runner::Step;

/// If the tuned objects do not shrink the program together, they are tried in this many groups.
const GROUPS: usize = 16;

/// A module, an object for it, and the bytes that this costs the program.
type Choice<'a> = (usize, &'a Entry, u64);

pub(super) fn run(
    mut work: Work,
    budget: u32,
    manifest: &Manifest,
    mut children: &[Job],
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let baselines = results::baselines(&mut work, manifest, children, context)?;
    let program = match manifest.links.as_slice() {
        [] => Program::without_link(0..baselines.len()),
        [link] => Program::of(link, manifest, &baselines, context)?,
        _ => return Err(Invalid::new("corpus", "has several links, and tuning takes one").into()),
    };
    let before = program.measure(&Vec::from_iter(&baselines), &work, context)?;
    let is_tuned =
        |(module, usage): &&(usize, Usage)| usage.is_linked() && baselines[*module].outcome.is_ok();
    let tuned = Vec::from_iter(before.usages.iter().filter(is_tuned));
    if work.step.round == 0 {
        (work.step.round, work.step.program) = (1, program.identity());
        let tasks = tuned
            .iter()
            .map(|(module, usage)| task(*module, usage, &baselines[*module], budget));
        let mut tasks = work.uncached(manifest, tasks.collect::<Result<_, _>>()?, context)?;
        earlier::resume(&work, budget, manifest, &mut tasks, context)?;
        if let Some(fan_out) = work.dispatch(manifest, &tasks, context)? {
            return Ok(fan_out);
        }
        children = &[];
    }
    let results = Results::read(&work, children, context)?;
    let labels = Vec::from_iter(
        tuned
            .iter()
            .map(|(module, _)| work.label(&manifest.modules[*module], None)),
    );
    results.loss(&labels).map_or(Ok(()), Err)?;

    // A module outside the program, or one whose search failed, keeps the heuristic's object.
    let mut rows = Vec::from_iter(manifest.modules.iter().zip(&baselines).map(
        |(module, entry)| Row {
            name: &module.name,
            bitcode_bytes: module.bitcode_bytes,
            cached: false,
            entry,
            tuned: Some(Tuned::default()),
        },
    ));
    let (mut budgets, mut warnings, mut outdated) = (BTreeSet::new(), Vec::new(), 0);
    for ((module, usage), label) in tuned.iter().zip(&labels) {
        let (row, (entry, cached)) = (&mut rows[*module], results.of(label));
        let default = usage.bytes(&layout(row.entry)?).round() as u64;
        row.cached = cached;
        row.tuned = Some(Tuned {
            default_size: default,
            size: default,
            compiles: entry.outcome.as_ref().map_or(0, |figures| figures.compiles),
        });
        if let Err(fault) = &entry.outcome {
            let cause = results::describe(&manifest.modules[*module], fault);
            warnings.push(format!("not tuned: {cause}"));
            continue;
        }
        if let Some(tuning) = entry.bulk().map_err(disk)?.tuning {
            outdated += usize::from(!tuning.usage.has_roots_of(usage));
            budgets.extend(tuning.earlier_budgets);
        }
    }

    // The search only estimates the program, so an earlier budget's objects may link smaller.
    let latest = || labels.iter().map(|label| results.of(label).0);
    let modules = Vec::from_iter(tuned.iter().map(|(module, _)| &manifest.modules[*module]));
    let earlier = budgets
        .iter()
        .map(|&budget| earlier::find(&modules, Some(budget), &work, context));
    let earlier: Vec<_> = earlier.collect::<Result<_, _>>()?;
    let mut sets = vec![smaller(&tuned, latest(), &rows)?];
    for found in &earlier {
        let objects = found
            .iter()
            .zip(latest())
            .map(|(found, latest)| found.as_ref().unwrap_or(latest));
        sets.push(smaller(&tuned, objects, &rows)?);
    }
    let measure = |set: &[Choice]| {
        let mut entries = Vec::from_iter(&baselines);
        set.iter()
            .for_each(|&(module, entry, _)| entries[module] = entry);
        program.measure(&entries, &work, context)
    };
    let (chosen, after) = choose(&sets, &before, measure)?.unzip();
    for (module, entry, size) in chosen.unwrap_or_default() {
        let row = &mut rows[module];
        (row.entry, row.tuned) = (entry, row.tuned.map(|tuned| Tuned { size, ..tuned }));
    }
    let after = after.as_ref().unwrap_or(&before);

    let linked = manifest.links.first().zip(after.linked.as_ref());
    if let Some((_, linked)) = linked {
        let path = context.outputs().join(PROGRAM_FILE);
        fs::write(&path, &linked.program).map_err(disk)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).map_err(disk)?;
    }
    let sizes = linked.map(|(link, _)| report::Program {
        name: link.name.clone(),
        default_size: before.size(),
        size: after.size(),
    });
    let setting = Setting {
        clang: &work.step.clang_version,
        budget: Some(budget),
        kept: Some([before.kept, after.kept]),
        program: sizes.as_ref(),
    };
    let mut done = delivery::deliver(manifest, &setting, &rows, context)?;
    warnings.truncate(delivery::FAILURES_SHOWN);
    if outdated > 0 {
        warnings.push(format!(
            "{outdated} modules were tuned when the program used other functions of theirs; a larger --budget tunes them for its present use"
        ));
    }
    (warnings.iter()).for_each(|warning| context.log(LogLevel::Warning, warning.clone()));
    done.warnings.extend(warnings);
    Ok(Step::Done(done))
}

fn task(module: usize, usage: &Usage, baseline: &Entry, budget: u32) -> Result<Task, Failure> {
    let figures = baseline.outcome.clone().unwrap_or_default();
    let brief = Brief {
        usage: usage.clone(),
        default_answers: baseline.bulk().map_err(disk)?.recording.answers(),
        default_bytes: usage.bytes(&layout(baseline)?),
        default_compiles: figures.compiles,
        ..Brief::default()
    };
    Ok(Task {
        module,
        cost: plan::cost_of_code(&figures) * budget.min(1 + figures.search_space.moves),
        brief: Some(brief),
    })
}

/// The `objects` that cost the program less than the heuristic's. There is one for each tuned module.
fn smaller<'a>(
    tuned: &[&(usize, Usage)],
    objects: impl Iterator<Item = &'a Entry>,
    rows: &[Row],
) -> Result<Vec<Choice<'a>>, Failure> {
    let mut choices = Vec::new();
    for (&&(module, ref usage), entry) in tuned.iter().zip(objects) {
        let size = usage.bytes(&layout(entry)?).round() as u64;
        let gains = rows[module].tuned.is_some_and(|it| size < it.default_size);
        choices.extend((gains && entry.outcome.is_ok()).then_some((module, entry, size)));
    }
    Ok(choices)
}

/// Takes the set of objects that gives the smallest program or, if none shrinks it, those groups of
/// the first that do. Returns them with the program's measure.
fn choose<'a>(
    sets: &[Vec<Choice<'a>>],
    before: &Measured,
    measure: impl Fn(&[Choice]) -> Result<Measured, Failure>,
) -> Result<Option<(Vec<Choice<'a>>, Measured)>, Failure> {
    let mut best = None::<(Vec<_>, Measured)>;
    let consider = |best: &mut Option<(_, Measured)>, set: Vec<_>| {
        let measured = measure(&set)?;
        if measured.size() < best.as_ref().map_or(before, |(_, it)| it).size() {
            *best = Some((set, measured));
        }
        Ok::<_, Failure>(())
    };
    sets.iter()
        .try_for_each(|set| consider(&mut best, set.clone()))?;
    if let (None, Some(first)) = (&best, sets.first()) {
        for group in first.chunks(first.len().div_ceil(GROUPS).max(1)) {
            let more = [best.as_ref().map_or(&[][..], |(set, _)| set), group].concat();
            consider(&mut best, more)?;
        }
    }
    Ok(best)
}
