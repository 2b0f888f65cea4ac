//! An evaluation in parts, for many machines: split, evaluate each part, and join.
//!
//! Calibration adds floats, whose last bits differ between kinds of processor. So the network is
//! quantised once, and every part and the compilation itself take it from a file. On a device that
//! is not exact the parts run the program, so that is compiled first and put into the file too.

use std::ops::Range;
use std::path::{Path, PathBuf};

use kiln_pim_machine::bundle::Interface;
use kiln_pim_machine::samples::{self, Writer};

use super::{BATCH, Evaluator, OpenSet, Scores};
use crate::analog::{self, Analog};
use crate::chip::Chip;
use crate::error::Error;
use crate::inputs::Inputs;
use crate::job::Job;
use crate::layout::pieces;
use crate::mapping::MappingTable;
use crate::request::{Event, Observer, Request, SampleSet};
use crate::saved::{Saved, load, save, scratch_beside};
use crate::segment;
use crate::source::Source;

/// Beside a part's outputs, it has that part's scores.
pub const TALLY_FILE: &str = "tally.bin";

/// A part has as many samples as make about this many multiplications, within bounds.
const PART_WORK: usize = 1 << 40;
const FEWEST_IN_PART: usize = 64;
const MOST_IN_PART: usize = 8192;

/// Samples are numbered through the whole set.
#[derive(Clone, Debug)]
pub struct Split {
    pub shards: Vec<Range<usize>>,
    pub parts: Vec<Range<usize>>,
}

impl Split {
    /// None if the evaluation is too small for that to pay.
    fn of(inputs: &Inputs) -> Option<Self> {
        let size = (PART_WORK / inputs.graph.work()).clamp(FEWEST_IN_PART, MOST_IN_PART);
        let set = inputs.evaluation.as_ref()?;
        let count = set.samples();
        (count > size).then(|| Self {
            shards: Vec::from_iter(set.shards.iter().map(|(_, numbers)| numbers.clone())),
            parts: pieces(0..count, count.div_ceil(count.div_ceil(size))).collect(),
        })
    }
}

/// Splits a request's evaluation, and writes the quantised network to `network_file`.
/// None if it is too small for that to pay, or the request has none.
pub fn split_evaluation(
    request: &Request,
    network_file: &Path,
    observer: Observer,
) -> Result<Option<Split>, Error> {
    let source = Source::read(request, observer)?;
    let Some(split) = Split::of(&source.inputs) else {
        return Ok(None);
    };
    let (network, options) = (source.quantise(None)?, &request.options);
    let folder = scratch_beside(network_file)?;
    // The last step compiles again, and gives the warnings.
    let quietly = &|event| {
        if !matches!(event, Event::Warning(_)) {
            observer(event);
        }
    };
    let job = Job::new(&request.target, options, folder.path(), quietly);
    let chip = &Chip::new(&job.target);
    if analog::is_exact(job.hardware(), &network) {
        segment::check_fit(&network, chip, &MappingTable::new(&network, chip))?;
    } else {
        job.compile(network.clone(), &source.origin(), None)?;
    }
    Saved::write(network_file, &network, Some(folder.path()))?;
    Ok(Some(split))
}

/// The same for a model in segments, once `out` has each one's folder. `whole` is the file that
/// [`split_segments`](crate::split_segments) wrote. The segments go into `network_file` too.
pub fn split_chain_evaluation(
    request: &Request,
    whole: &Path,
    out: &Path,
    network_file: &Path,
    observer: Observer,
) -> Result<Option<Split>, Error> {
    let source = Source::read(request, observer)?;
    let Some(split) = Split::of(&source.inputs) else {
        return Ok(None);
    };
    let network = source.quantise(Some(whole))?;
    let job = Job::new(&request.target, &request.options, out, observer);
    segment::wire(&job, &network)?;
    Saved::write(network_file, &network, Some(out))?;
    Ok(Some(split))
}

/// Evaluates the samples `wanted` into `out`. `set` may leave out shards that do not hold them, and
/// `first` is the number of the first sample that it has.
pub fn evaluate_part(
    request: &Request,
    network_file: &Path,
    (set, first): (&SampleSet, usize),
    wanted: Range<usize>,
    out: &Path,
    observer: Observer,
) -> Result<(), Error> {
    let (inputs, max_bytes) = (&Inputs::read(request)?, request.options.limits.sample_bytes);
    let set = OpenSet::new(set, first, &inputs.graph.host.interface, max_bytes)?;
    if wanted.start < first || wanted.end > set.samples() {
        return Err(Error::Option(
            "the evaluation's files have changed since it started; run it again".into(),
        ));
    }
    let (saved, options) = (Saved::read(network_file, &inputs.graph)?, &request.options);
    let job = Job::new(&request.target, options, out, observer);
    let hardware = job.hardware();
    let chain = (!analog::is_exact(hardware, &saved.network))
        .then(|| saved.chain(&out.join(TALLY_FILE)))
        .transpose()?;
    let analog = chain
        .as_ref()
        .map(|chain| Analog::new(hardware, chain, inputs))
        .transpose()?;
    let scores = Evaluator::new(inputs, &saved.network, analog.as_ref())
        .run(&set, wanted, options, out, observer)?;
    save(&out.join(TALLY_FILE), &scores)
}

/// Adds up the parts, each given as its outputs and its tally, and joins their outputs in `out`.
pub(crate) fn join(
    parts: &[[PathBuf; 2]],
    interface: &Interface,
    out: &Path,
) -> Result<Scores, Error> {
    let tallies = parts.iter().map(|[_, tally]| load::<Scores>(tally));
    let total = tallies
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .fold(Scores::default(), Scores::plus);
    let (path, ports) = (super::file(out, interface), interface.output_ports());
    let unwritable = |source| Error::Write {
        path: path.clone(),
        source,
    };
    let mut writer = Writer::create(&path, &ports, total.ideal.samples).map_err(unwritable)?;
    for [outputs, _] in parts {
        let append = |batch: Vec<_>| writer.append(&batch).map_err(unwritable);
        samples::read_in_batches(outputs, &ports, 0..usize::MAX, BATCH, u64::MAX, append)?;
    }
    writer.finish().map_err(unwritable)?;
    Ok(total)
}
