//! One compilation from files to files: read the inputs, compile, check and report.

use std::fs;
use std::path::Path;
use std::time::Instant;

use kiln_pim_device::Hardware;
use kiln_pim_machine::listing;
use kiln_pim_machine::target::Target;
use serde::Serialize;

use crate::chip::Chip;
use crate::cost::bound::Bounds;
use crate::error::Error;
use crate::evaluate::Evaluation;
use crate::export;
use crate::inputs::Inputs;
use crate::quantise::network::Network;
use crate::report::{
    CalibrationSource, Costs, DeviceReport, Findings, Layers, Origin, Report, Resources, Simulated,
    Timeline, Winner, page,
};
use crate::request::{Evaluate, Event, Objective, Observer, Options, Request};
use crate::segment::{self, Computed};
use crate::source::Source;
use crate::stopwatch::Timers;
use crate::verify::Verification;

pub const REPORT_FILE: &str = "pipeline_selection.json";
pub const REPORT_PAGE: &str = "report.html";
pub(crate) const LAYERS_FILE: &str = "layers.csv";
const PIM_FOLDER: &str = "pim";

/// The headline figures of the report.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub model: String,
    /// The target's name, and its chip in words.
    pub target: Option<String>,
    pub chip: String,
    pub objective: Objective,
    pub candidates: usize,
    pub calibration: CalibrationSource,
    /// Only the instructions and the reports were written.
    pub timing_study: bool,
    #[serde(flatten)]
    pub simulated: Simulated,
    /// The cost model's predictions.
    pub interval_ns: f64,
    pub latency_ns: f64,
    #[serde(flatten)]
    pub bounds: Bounds,
    pub resources: Resources,
    #[serde(flatten)]
    pub costs: Costs,
    pub device: DeviceReport,
    /// For a model in segments, in place of the simulated figures.
    pub computed: Option<Computed>,
    /// Without its layers.
    pub verification: Option<Verification>,
    pub evaluation: Option<Evaluation>,
    /// What the host does for each sample.
    pub host_ops: Vec<String>,
    /// The layers whose crossbars are fed 16 bits, which takes twice as long as 8.
    pub wide_layers: Vec<String>,
}

/// Where a compilation's files and news go.
pub(crate) struct Job<'a> {
    /// As the user gave it.
    pub given: &'a Target,
    /// With the device's converters and arrays.
    pub target: Target,
    pub options: &'a Options,
    pub out: &'a Path,
    pub timers: Timers,
    pub observer: Observer<'a>,
    started: Instant,
}

/// Finds the errors in a request that no other target would fix, without compiling.
pub fn check_inputs(request: &Request) -> Result<(), Error> {
    request.options.check()?;
    Inputs::read(request).map(drop)
}

/// Like [`crate::run`], for a scratch folder that exists and holds nothing of anyone else's.
pub fn run_in_scratch(request: &Request, out: &Path, observer: Observer) -> Result<Summary, Error> {
    let job = Job::new(&request.target, &request.options, out, observer);
    let source = Source::read(request, observer)?;
    let network = source.quantise(match &request.options.evaluate {
        Some(Evaluate::Parts { network, .. }) => Some(network),
        _ => None,
    })?;
    match request.options.segments.are_wanted() {
        true => segment::compile_all(&job, &source, &network),
        false => job.compile(network, &source.origin(), Some(&source)),
    }
}

impl<'a> Job<'a> {
    pub(crate) fn new(
        target: &'a Target,
        options: &'a Options,
        out: &'a Path,
        observer: Observer<'a>,
    ) -> Self {
        Self {
            given: target,
            target: options.device.as_simulated(target),
            options,
            out,
            timers: Timers::default(),
            observer,
            started: Instant::now(),
        }
    }

    pub(crate) fn hardware(&self) -> Hardware<'_> {
        Hardware {
            device: &self.options.device,
            target: &self.target,
        }
    }

    /// Makes one program and its report. A segment has no `source` to be checked against.
    pub(crate) fn compile(
        &self,
        network: Network,
        origin: &Origin,
        source: Option<&Source>,
    ) -> Result<Summary, Error> {
        let Self {
            options,
            ref timers,
            observer,
            ..
        } = *self;
        let (chip, graph) = (Chip::new(&self.target), source.map(|it| &it.inputs.graph));
        let compilation = crate::compile(network, &chip, options, timers, observer)?;
        let findings = Findings::new(self, &compilation.network, graph);
        let mut report = Report::new(origin, findings, &compilation, &chip, options, timers);
        observer(Event::Log(format!("{}: {}", report.status, report.reason)));
        let winner = Winner::of(&compilation, &chip);
        let timeline = winner.as_ref().ok().map(Timeline::new);
        let shown = winner.as_ref().ok().zip(timeline.as_ref());
        let checked = shown.map_or(Ok(()), |(winner, timeline)| {
            self.deliver(
                winner,
                origin,
                export::files(graph, winner, timeline, options),
            )?;
            report.findings.layers = Layers::of(winner);
            self.simulate(winner, &mut report)?;
            source.map_or(Ok(()), |it| {
                it.check(self, winner.network, &mut report.findings)
            })
        });

        timers.total_seconds.add(self.started.elapsed());
        self.write_report(&report, &report.findings, &page::render(&report, shown))?;
        checked?;
        Ok(summarise(&winner.map_err(Error::Selection)?, report))
    }

    fn deliver(
        &self,
        winner: &Winner,
        origin: &Origin,
        exports: Vec<(&str, String)>,
    ) -> Result<(), Error> {
        (self.observer)(Event::progress("write", 0, 1));
        let _timing = self.timers.finalization_seconds.start();
        if origin.timing_study {
            winner.bundle.write_program(self.out)?;
        } else {
            winner.bundle.write(self.out)?;
        }
        self.write_target()?;
        if self.options.pim_files {
            let path = self.out.join(PIM_FOLDER);
            listing::write_folder(&winner.bundle.program, &path)
                .map_err(|source| Error::Write { path, source })?;
        }
        exports
            .iter()
            .try_for_each(|(name, content)| self.write(name, content))
    }

    fn simulate(&self, winner: &Winner, report: &mut Report) -> Result<(), Error> {
        (self.observer)(Event::progress("simulate", 0, 1));
        let _timing = self.timers.simulation_seconds.start();
        let simulated = Simulated::of(&winner.bundle.program, &self.target);
        let (figures, energy, warnings) = simulated.map_err(Error::Simulation)?;
        let costs = Costs::of(self, winner, figures.interval_ns, energy);
        report.findings.warnings.extend(costs.warning());
        (report.simulated, report.costs) = (figures, costs);
        report.findings.warnings.extend(warnings);
        Ok(())
    }

    pub(crate) fn write_target(&self) -> Result<(), Error> {
        let unwritable = |source| Error::Write {
            path: self.out.to_owned(),
            source,
        };
        let target = self.options.device.with_converters(self.given);
        target.write(self.out).map(drop).map_err(unwritable)
    }

    pub(crate) fn write_report(
        &self,
        report: &impl Serialize,
        findings: &Findings,
        page: &str,
    ) -> Result<(), Error> {
        (findings.warnings.iter())
            .for_each(|warning| (self.observer)(Event::Warning(warning.clone())));
        if !findings.layers.rows.is_empty() {
            self.write(LAYERS_FILE, &findings.layers.csv())?;
        }
        self.write(REPORT_FILE, &export::json(report))?;
        self.write(REPORT_PAGE, page)
    }

    fn write(&self, name: &str, content: &str) -> Result<(), Error> {
        let path = self.out.join(name);
        fs::write(&path, content).map_err(|source| Error::Write { path, source })
    }
}

impl Summary {
    /// With no figures of a program yet.
    pub(crate) fn new(origin: Origin, objective: Objective, findings: Findings) -> Self {
        Self {
            model: origin.model,
            target: findings.target,
            chip: findings.chip,
            objective,
            candidates: 0,
            calibration: origin.calibration,
            timing_study: origin.timing_study,
            simulated: Simulated::default(),
            interval_ns: 0.0,
            latency_ns: 0.0,
            bounds: Bounds::default(),
            resources: Resources::default(),
            costs: Costs::default(),
            device: findings.device,
            computed: None,
            evaluation: findings.evaluation,
            host_ops: findings.host_ops,
            wide_layers: findings.wide_layers,
            verification: (findings.verification).map(|it| Verification {
                layers: Vec::new(),
                ..it
            }),
        }
    }
}

fn summarise(winner: &Winner, report: Report) -> Summary {
    Summary {
        candidates: report.candidates.len(),
        simulated: report.simulated,
        interval_ns: winner.chip.ns(winner.cost.interval),
        latency_ns: winner.chip.ns(winner.cost.latency as f64),
        bounds: report.bounds,
        costs: report.costs,
        resources: winner.resources(),
        ..Summary::new(report.origin.clone(), report.objective, report.findings)
    }
}
