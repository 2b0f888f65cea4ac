//! One compilation from files to files: read the inputs, compile, check and report.

use std::fs;
use std::path::Path;

use kiln_pim_machine::bundle::Bundle;
use kiln_pim_machine::samples;
use kiln_pim_model::graph::Host;
use serde::Serialize;

use crate::chip::Chip;
use crate::error::Error;
use crate::evaluate::{self, Evaluation, Evaluator};
use crate::export;
use crate::inputs::Inputs;
use crate::quantise::Calibration;
use crate::report::{CalibrationSource, Report, Resources, Simulated, Timeline, Winner, page};
use crate::request::{DEFAULT_MAX_ERROR, Evaluate, Event, Observer, Request};
use crate::stopwatch::Timers;
use crate::verify::{Verification, Verifier};

pub const REPORT_FILE: &str = "pipeline_selection.json";
pub const REPORT_PAGE: &str = "report.html";

/// The headline figures of the report.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub model: String,
    pub candidates: usize,
    pub calibration: CalibrationSource,
    /// Only the instructions and the reports were written.
    pub timing_study: bool,
    #[serde(flatten)]
    pub simulated: Simulated,
    /// The cost model's predictions.
    pub interval_ns: f64,
    pub latency_ns: f64,
    pub lower_bound_ns: f64,
    pub resources: Resources,
    /// Without its layers.
    pub verification: Option<Verification>,
    pub evaluation: Option<Evaluation>,
    /// What the host does for each sample.
    pub host_ops: Vec<String>,
    /// The layers whose crossbars are fed 16 bits, which takes twice as long as 8.
    pub wide_layers: Vec<String>,
}

struct Job<'a> {
    request: &'a Request,
    inputs: &'a Inputs,
    out: &'a Path,
    timers: &'a Timers,
    observer: Observer<'a>,
}

/// Finds the errors in a request that no other target would fix, without compiling.
pub fn check_inputs(request: &Request) -> Result<(), Error> {
    request.options.check()?;
    Inputs::read(request).map(drop)
}

/// Like [`crate::run`], for a scratch folder that exists and holds nothing of anyone else's.
pub fn run_in_scratch(request: &Request, out: &Path, observer: Observer) -> Result<Summary, Error> {
    let (options, timers) = (&request.options, &Timers::default());
    let total = timers.total_seconds.start();
    request.check()?;
    observer(Event::progress("import", 0, 1));
    let inputs = &Inputs::read(request)?;
    let job = Job {
        request,
        inputs,
        out,
        timers,
        observer,
    };

    let chip = Chip::new(&request.target);
    let compilation = crate::compile(inputs, &chip, options, timers, observer)?;
    let mut report = Report::new(inputs, &compilation, &chip, options, timers);
    observer(Event::Log(format!("{}: {}", report.status, report.reason)));
    let winner = Winner::of(&compilation, &chip);
    let timeline = winner.as_ref().ok().map(Timeline::new);
    let shown = winner.as_ref().ok().zip(timeline.as_ref());
    let checked = shown.map_or(Ok(()), |(winner, timeline)| {
        job.deliver(winner, timeline)?;
        job.simulate(winner, &mut report)?;
        job.verify(winner, &compilation.calibration, &mut report)?;
        job.evaluate(winner, &mut report)
    });

    drop(total);
    report
        .warnings
        .iter()
        .for_each(|warning| observer(Event::Warning(warning.clone())));
    job.write(REPORT_FILE, &export::json(&report))?;
    job.write(REPORT_PAGE, &page::render(&report, shown))?;
    checked?;
    summarise(&winner.map_err(Error::Selection)?, report)
}

impl Job<'_> {
    fn deliver(&self, winner: &Winner, timeline: &Timeline) -> Result<(), Error> {
        (self.observer)(Event::progress("write", 0, 1));
        let _timing = self.timers.finalization_seconds.start();
        if self.inputs.timing_study {
            winner.bundle.write_program(self.out)?;
        } else {
            winner.bundle.write(self.out)?;
        }
        self.request
            .target
            .write(self.out)
            .map_err(|source| Error::Write {
                path: self.out.to_owned(),
                source,
            })?;
        let files = export::files(&self.inputs.graph, winner, timeline, &self.request.options);
        files
            .iter()
            .try_for_each(|(name, content)| self.write(name, content))
    }

    fn simulate(&self, winner: &Winner, report: &mut Report) -> Result<(), Error> {
        (self.observer)(Event::progress("simulate", 0, 1));
        let _timing = self.timers.simulation_seconds.start();
        let simulated = Simulated::of(&winner.bundle.program, &self.request.target);
        let (figures, warnings) = simulated.map_err(Error::Simulation)?;
        report.simulated = figures;
        report.warnings.extend(warnings);
        Ok(())
    }

    /// The report has the check that failed, or else the one that was asked for.
    fn verify(
        &self,
        winner: &Winner,
        calibration: &Calibration,
        report: &mut Report,
    ) -> Result<(), Error> {
        let Inputs {
            model,
            graph,
            verify,
            spot_check,
            ..
        } = self.inputs;
        if verify.is_none() && spot_check.is_none() {
            return Ok(());
        }
        (self.observer)(Event::progress("verify", 0, 1));
        let _timing = self.timers.verification_seconds.start();
        let bundle = &Bundle::read(self.out)?;
        let verifier = Verifier {
            model,
            graph,
            network: winner.network,
            calibration,
            bundle,
            host: &Host::new(bundle.interface.clone(), &self.request.options.limits.model)?,
            target: &self.request.target,
        };
        let spot_check = (spot_check.as_ref())
            .map(|check| verifier.with_extremes(check, &self.inputs.calibration))
            .transpose()?;
        let mut checks = verify.iter().chain(&spot_check);
        let verdict = verifier.verify(checks.next().expect("there is one or the other"))?;
        if let Some(outputs) = verdict.outputs.as_ref().filter(|_| verify.is_some()) {
            let ports = graph.host.interface.output_ports();
            let path = self
                .out
                .join(format!("outputs.{}", samples::extension(ports.len())));
            samples::write(&path, &ports, outputs)
                .map_err(|source| Error::Write { path, source })?;
        }
        report.warnings.extend(verdict.warnings);
        let second = checks.next().filter(|_| verdict.verification.passed);
        let second = second.map(|check| verifier.verify(check)).transpose()?;
        let second = second.map(|verdict| verdict.verification);
        report.verification = Some(
            second
                .filter(|it| !it.passed)
                .unwrap_or(verdict.verification),
        );
        Ok(())
    }

    fn evaluate(&self, winner: &Winner, report: &mut Report) -> Result<(), Error> {
        let (options, interface) = (&self.request.options, &winner.network.interface);
        let _timing = self.timers.evaluation_seconds.start();
        let tally = match (&options.evaluate, &self.inputs.evaluation) {
            _ if report.verification.as_ref().is_some_and(|it| !it.passed) => return Ok(()),
            (Some(Evaluate::Parts { parts, .. }), _) => evaluate::join(parts, interface, self.out)?,
            (_, Some(set)) => {
                let (evaluator, all) = (
                    Evaluator::new(self.inputs, winner.network),
                    0..set.samples(),
                );
                evaluator.run(
                    set,
                    all,
                    options.limits.sample_bytes,
                    self.out,
                    self.observer,
                )?
            }
            _ => return Ok(()),
        };
        report.evaluation = Some(tally.evaluation());
        let failure = evaluate::failure(
            &tally,
            interface,
            options.max_error.unwrap_or(DEFAULT_MAX_ERROR),
        );
        report.warnings.extend(failure.clone());
        failure.map_or(Ok(()), |reason| Err(Error::Evaluation(reason)))
    }

    fn write(&self, name: &str, content: &str) -> Result<(), Error> {
        let path = self.out.join(name);
        fs::write(&path, content).map_err(|source| Error::Write { path, source })
    }
}

fn summarise(winner: &Winner, report: Report) -> Result<Summary, Error> {
    if let Some(reason) = report
        .verification
        .as_ref()
        .and_then(|verification| verification.reason.clone())
    {
        return Err(Error::Verification(reason));
    }
    Ok(Summary {
        model: report.model.to_owned(),
        candidates: report.candidates.len(),
        calibration: report.calibration,
        timing_study: report.timing_study,
        simulated: report.simulated,
        interval_ns: winner.chip.ns(winner.cost.interval),
        latency_ns: winner.chip.ns(winner.cost.latency as f64),
        lower_bound_ns: report.lower_bound_ns,
        resources: winner.resources(),
        evaluation: report.evaluation,
        host_ops: report.host_ops,
        wide_layers: report.wide_layers,
        verification: report.verification.map(|verification| Verification {
            layers: Vec::new(),
            ..verification
        }),
    })
}
