//! Measures accuracy on many samples, with the integer network that the program must equal.

mod score;
mod set;
mod split;

use std::ops::Range;
use std::path::{Path, PathBuf};

use kiln_pim_machine::bundle::{Interface, Region};
use kiln_pim_machine::samples::{self, Sample, Writer};
use kiln_pim_model::FloatModel;
use kiln_pim_model::graph::Port;
use kiln_report::figures::three_digits;
use rayon::prelude::*;

use crate::error::Error;
use crate::frames;
use crate::inputs::{Inputs, check_prefix};
use crate::quantise::network::{Network, ValueId};
use crate::quantise::reference;
use crate::request::{Event, Observer};
pub use score::Evaluation;
pub(crate) use score::Tally;
pub(crate) use set::OpenSet;
pub use set::{LabelProblem, shards_in};
pub(crate) use split::join;
pub use split::{Split, TALLY_FILE, evaluate_part, split_evaluation};

/// The samples in memory at a time, for each thread.
const BATCH: usize = 8;

/// Where the integer network's outputs go.
pub(crate) fn file(folder: &Path, interface: &Interface) -> PathBuf {
    folder
        .join("evaluation")
        .with_extension(samples::extension(interface.outputs.len()))
}

pub(crate) struct Evaluator<'a> {
    inputs: &'a Inputs,
    network: &'a Network,
    regions: [Vec<Region>; 2],
    /// As imported. Verification compares that with the original file, in a slower runtime.
    floats: FloatModel<'a>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(inputs: &'a Inputs, network: &'a Network) -> Self {
        let region =
            |(port, value): &(Port, ValueId)| frames::region(port, &network.values[*value], 0);
        Self {
            inputs,
            network,
            floats: FloatModel::new(&inputs.graph),
            regions: [&network.inputs, &network.outputs]
                .map(|ports| ports.iter().map(region).collect()),
        }
    }

    /// Runs the samples with these numbers, and writes their outputs into `out`.
    pub(crate) fn run(
        &self,
        set: &OpenSet,
        wanted: Range<usize>,
        max_bytes: u64,
        out: &Path,
        observer: Observer,
    ) -> Result<Tally, Error> {
        let host = &self.inputs.graph.host;
        let (path, ports) = (file(out, &host.interface), host.interface.output_ports());
        let unwritable = |source| Error::Write {
            path: path.clone(),
            source,
        };
        let mut writer = Writer::create(&path, &ports, wanted.len()).map_err(unwritable)?;
        let (mut total, batch) = (Tally::default(), BATCH * rayon::current_num_threads());
        observer(Event::progress("evaluate", 0, wanted.len()));
        for (shard, numbers) in &set.shards {
            let [start, end] =
                [wanted.start, wanted.end].map(|it| it.saturating_sub(numbers.start));
            samples::read_in_batches(
                shard,
                &host.interface.input_ports(),
                start..end,
                batch,
                max_bytes,
                |samples| {
                    let first = wanted.start + total.samples;
                    check_prefix(host, shard, &samples, first - numbers.start)?;
                    let labels = set
                        .labels
                        .as_ref()
                        .map(|it| it.read(first..first + samples.len()))
                        .transpose()?;
                    let one = |(nth, sample): (usize, &Sample)| {
                        let [found, truth] =
                            [self.integer_outputs(sample)?, self.floats.run(sample)?];
                        if !truth.iter().flatten().all(|value| value.is_finite()) {
                            return Err(Error::Overflow {
                                file: shard.clone(),
                                sample: first + nth - numbers.start,
                            });
                        }
                        let labels = labels
                            .as_ref()
                            .and_then(|it| it.get(nth))
                            .map(Vec::as_slice);
                        let mut tally = Tally::of(
                            &host.interface,
                            set.classes.as_ref(),
                            [&found, &truth],
                            labels,
                        );
                        tally.calibration_samples = self.inputs.calibration.contains(sample).into();
                        Ok((found, tally))
                    };
                    let (outputs, tallies): (Vec<_>, Vec<_>) = samples
                        .par_iter()
                        .enumerate()
                        .map(one)
                        .collect::<Result<_, Error>>()?;
                    total = tallies
                        .into_iter()
                        .fold(std::mem::take(&mut total), Tally::plus);
                    observer(Event::progress("evaluate", total.samples, wanted.len()));
                    writer.append(&outputs).map_err(unwritable)
                },
            )?;
        }
        writer.finish().map_err(unwritable)?;
        Ok(total)
    }

    fn integer_outputs(&self, sample: &Sample) -> Result<Sample, Error> {
        let (host, [inputs, outputs]) = (&self.inputs.graph.host, &self.regions);
        let integers = reference::evaluate(
            self.network,
            &frames::quantise(inputs, host, sample)?,
            |_, _| {},
        );
        Ok(frames::dequantise(outputs, &host.interface, &integers))
    }
}

/// Why the outputs do not follow the float model's, if they do not. An output that the host
/// finishes with a Softmax or a ranking has no error to measure in this way.
pub(crate) fn failure(tally: &Tally, interface: &Interface, max_error: f64) -> Option<String> {
    let mut plain = interface
        .outputs
        .iter()
        .zip(&tally.moments)
        .filter(|(it, _)| it.steps.is_empty());
    plain.find_map(|(output, moments)| {
        let error = moments
            .error_over_spread()
            .filter(|&error| error > max_error)?;
        Some(format!(
            "on the evaluation's samples, output `{}` is off by {} times its spread; calibrate on \
             samples like these, or raise --max-error to accept that",
            output.name,
            three_digits(error)
        ))
    })
}
