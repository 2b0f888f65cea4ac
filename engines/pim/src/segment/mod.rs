//! A model that is larger than the chip: cut it into segments, compile each, and join them.
//!
//! The three steps can run on different machines. The network is then quantised once and passed
//! on in files, because calibration's floats differ in their last bits between processors.

mod cut;
mod extract;
mod figures;
mod options;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use kiln_pim_machine::bundle::{Chain, segment_folder};
use kiln_pim_machine::target::Target;
use serde::{Deserialize, Serialize};

use crate::chip::Chip;
use crate::error::Error;
use crate::job::{Job, REPORT_FILE, Summary};
use crate::mapping::MappingTable;
use crate::quantise::network::Network;
use crate::report::{ChainReport, Costs, Findings, Layers, Origin};
use crate::request::{Event, Observer, Options, Request};
use crate::saved::{Saved, load, save};
use crate::source::Source;
use cut::Cutter;
pub use cut::MAX_SEGMENTS;
pub(crate) use extract::with_early_outputs;
pub use figures::Computed;
pub(crate) use figures::SegmentFigures;
pub use options::{Chips, Link, Reload, SegmentOptions};

/// What compiling a segment takes, beside the target and the options.
#[derive(Deserialize, Serialize)]
struct Segment {
    origin: Origin,
    network: Network,
}

/// The part of a segment's report that the chain's takes up.
#[derive(Deserialize)]
struct SegmentReport {
    #[serde(flatten)]
    figures: SegmentFigures,
    #[serde(flatten)]
    layers: Layers,
    costed_candidates: usize,
    warnings: Vec<String>,
}

/// Refuses a network that the chip's crossbars cannot hold.
pub(crate) fn check_fit(network: &Network, chip: &Chip, table: &MappingTable) -> Result<(), Error> {
    let (
        needed,
        &Chip {
            cores,
            crossbars: each,
            rows,
            ..
        },
    ) = (table.fewest_crossbars(), chip);
    if needed <= cores * each {
        return Ok(());
    }
    // In the order in which it would be cut, which decides where that can be done.
    let ordered = &with_early_outputs(network.clone());
    let chips = Cutter::new(ordered, chip, &MappingTable::new(ordered, chip))
        .fewest()
        .ok();
    Err(Error::TooLarge {
        needed,
        cores,
        each,
        rows,
        columns: chip.columns(network.weight_bits().unwrap_or(8)),
        chips,
    })
}

/// The nodes of each segment.
fn cut(network: &Network, target: &Target, options: &Options) -> Result<Vec<Range<usize>>, Error> {
    let target = options.device.with_converters(target);
    let chip = &Chip::new(&target);
    Cutter::new(network, chip, &MappingTable::new(network, chip)).cut(network, &options.segments)
}

impl Segment {
    fn new(source: &Source, whole: &Network, index: usize, nodes: Range<usize>) -> Self {
        let origin = source.origin();
        Self {
            origin: Origin {
                model: format!("{}, segment {index}", origin.model),
                ..origin
            },
            network: extract::extract(whole, nodes),
        }
    }

    fn compile(mut self, job: &Job) -> Result<Summary, Error> {
        self.network.interface = extract::interface(&self.network);
        job.compile(self.network, &self.origin, None)
    }
}

/// All three steps in turn.
pub(crate) fn compile_all(job: &Job, source: &Source, whole: &Network) -> Result<Summary, Error> {
    join(job, source, whole, &compile_chain(job, source, whole)?)
}

/// Writes each segment's folder and the file that joins them, and returns the nodes of each.
fn compile_chain(job: &Job, source: &Source, whole: &Network) -> Result<Vec<Range<usize>>, Error> {
    let segments = cut(whole, &job.target, job.options)?;
    for (index, nodes) in segments.iter().enumerate() {
        let (out, observer) = (&job.out.join(segment_folder(index)), job.observer);
        observer(Event::Log(format!("segment {index} of {}", segments.len())));
        fs::create_dir(out).map_err(|source| Error::Write {
            path: out.clone(),
            source,
        })?;
        // The chain's report repeats the warnings.
        let quietly = &|event| {
            if !matches!(event, Event::Warning(_)) {
                observer(event)
            }
        };
        let compiled = Segment::new(source, whole, index, nodes.clone()).compile(&Job::new(
            job.given,
            job.options,
            out,
            quietly,
        ));
        compiled.map_err(|cause| Error::Segment {
            index,
            cause: cause.into(),
        })?;
    }
    write_wires(job, whole, &segments)?;
    Ok(segments)
}

/// The first step. It writes the whole quantised network, and a file for each segment at the path
/// that `segment_file` gives for its index. Returns their number.
pub fn split_segments(
    request: &Request,
    network_file: &Path,
    segment_file: impl Fn(usize) -> PathBuf,
    observer: Observer,
) -> Result<usize, Error> {
    let source = Source::read(request, observer)?;
    let whole = source.quantise(None)?;
    let segments = cut(&whole, &request.target, &request.options)?;
    for (index, nodes) in segments.iter().enumerate() {
        save(
            &segment_file(index),
            &Segment::new(&source, &whole, index, nodes.clone()),
        )?;
    }
    Saved::write(network_file, &whole, None)?;
    Ok(segments.len())
}

/// The second step, for one segment's file. `out` is an empty folder.
pub fn compile_segment(
    file: &Path,
    target: &Target,
    options: &Options,
    out: &Path,
    observer: Observer,
) -> Result<Summary, Error> {
    options.check_for(target)?;
    load::<Segment>(file)?.compile(&Job::new(target, options, out, observer))
}

/// The third step. Each segment's folder is in `out`, or in the file of a split evaluation.
pub fn join_segments(
    request: &Request,
    network_file: &Path,
    out: &Path,
    observer: Observer,
) -> Result<Summary, Error> {
    let source = Source::read(request, observer)?;
    let saved = Saved::read(network_file, &source.inputs.graph)?;
    saved.unpack(out)?;
    let job = Job::new(&request.target, &request.options, out, observer);
    join(&job, &source, &saved.network, &wire(&job, &saved.network)?)
}

/// Joins segments that other jobs have compiled, and returns the nodes of each.
pub(crate) fn wire(job: &Job, whole: &Network) -> Result<Vec<Range<usize>>, Error> {
    let segments = cut(whole, &job.target, job.options)?;
    write_wires(job, whole, &segments)?;
    Ok(segments)
}

fn write_wires(job: &Job, whole: &Network, segments: &[Range<usize>]) -> Result<(), Error> {
    let wires = Vec::from_iter(
        segments
            .iter()
            .map(|nodes| extract::wires(whole, nodes.clone())),
    );
    Chain::write(
        job.out,
        &whole.interface,
        &extract::model_wires(whole),
        &wires,
    )?;
    job.write_target()
}

fn join(
    job: &Job,
    source: &Source,
    whole: &Network,
    segments: &[Range<usize>],
) -> Result<Summary, Error> {
    let mut findings = Findings::new(job, whole, Some(&source.inputs.graph));
    let (mut figures, mut candidates) = (Vec::new(), 0);
    for index in 0..segments.len() {
        let path = job.out.join(segment_folder(index)).join(REPORT_FILE);
        let bytes = fs::read(&path).map_err(|source| Error::Read { path, source })?;
        let report: SegmentReport =
            serde_json::from_slice(&bytes).map_err(|_| Error::OtherEngine)?;
        findings.warnings.extend(
            report
                .warnings
                .iter()
                .map(|it| format!("segment {index}: {it}")),
        );
        findings.layers.append(report.layers, index);
        figures.push(report.figures);
        candidates += report.costed_candidates;
    }
    let link_bytes = segments[1..]
        .iter()
        .map(|it| extract::bytes_across(whole, it.start));
    let computed = Computed::new(
        &figures,
        link_bytes.collect(),
        &job.options.segments,
        &Chip::new(&job.target),
    );
    let costs = Costs::of_chain(job, whole, &figures, &computed);
    findings.warnings.extend(costs.warning());
    let checked = source.check(job, whole, &mut findings);

    let names =
        |nodes: &Range<usize>| [nodes.start, nodes.end - 1].map(|it| whole.nodes[it].name.clone());
    let report = ChainReport {
        status: "selected",
        origin: source.origin(),
        objective: job.options.objective,
        computed,
        costs,
        nodes: segments.iter().map(names).collect(),
        segments: figures,
        energy_omits: job
            .target
            .has_power_figures()
            .then(|| job.target.energy_omissions()),
        costed_candidates: candidates,
        findings,
    };
    job.write_report(&report, &report.findings, &report.page())?;
    checked?;
    Ok(report.summary())
}
