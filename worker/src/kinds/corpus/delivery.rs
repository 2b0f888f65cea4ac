//! The end of a trace or a tuning: its files, its summary, and whether it has succeeded.

use kiln_mlgo::report::{self, Row, Setting, Totals};
use kiln_proto::kinds::corpus::{self, Summary};
use kiln_proto::v1::{Failure, FailureClass, LogLevel, Manifest};

use super::results::{Results, describe};
use super::work::Work;
use crate::context::Context;
use crate::failures::disk;
use crate::runner::{Done, Step};

/// The report has them all.
pub(super) const FAILURES_SHOWN: usize = 20;

pub(super) fn of_trace(
    work: &Work,
    manifest: &Manifest,
    results: &Results,
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let labels = Vec::from_iter(
        manifest
            .modules
            .iter()
            .map(|module| work.label(module, None)),
    );
    let rows = manifest.modules.iter().zip(&labels).map(|(module, label)| {
        let (entry, cached) = results.of(label);
        Row {
            name: &module.name,
            bitcode_bytes: module.bitcode_bytes,
            cached,
            entry,
            tuned: None,
        }
    });
    let setting = Setting {
        clang: &work.step.clang_version,
        budget: None,
        kept: None,
        program: None,
    };
    let done = deliver(manifest, &setting, &Vec::from_iter(rows), context)?;
    let failure = results.loss(&labels).or(done.failure);
    Ok(Step::Done(Done { failure, ..done }))
}

/// `rows` are in the manifest's order.
pub(super) fn deliver(
    manifest: &Manifest,
    setting: &Setting,
    rows: &[Row],
    context: &Context,
) -> Result<Done<Summary>, Failure> {
    let faults = (manifest.modules.iter().zip(rows))
        .filter_map(|(module, row)| Some(describe(module, row.entry.outcome.as_ref().err()?)));
    let mut warnings = Vec::from_iter(faults.take(FAILURES_SHOWN));
    let totals = report::write(&context.outputs(), setting, rows).map_err(disk)?;
    let failure = shortfall(&totals, setting.budget.is_some(), warnings.first());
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
        program: setting.program.map(|program| corpus::Program {
            name: program.name.clone(),
            default_size: program.default_size,
            size: program.size,
        }),
    };
    Ok(Done {
        summary: Some(Summary::Corpus(summary)),
        warnings,
        failure,
        ..Done::default()
    })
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
