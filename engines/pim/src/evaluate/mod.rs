//! Measures accuracy on many samples, with the integer network that the program must equal and,
//! where crossbars are not exact, with the program itself on the device.

mod score;
mod scores;
mod set;
mod split;

use std::ops::Range;
use std::path::{Path, PathBuf};

use kiln_pim_device::AnalogChip;
use kiln_pim_machine::bundle::{Interface, Region};
use kiln_pim_machine::samples::{self, Sample, Writer};
use kiln_pim_model::FloatModel;
use kiln_pim_model::graph::Port;
use kiln_report::figures::three_digits;
use rayon::prelude::*;

use crate::analog::Analog;
use crate::error::Error;
use crate::frames;
use crate::inputs::{Inputs, check_prefix};
use crate::quantise::network::{Network, ValueId};
use crate::quantise::reference;
use crate::request::{Event, Observer, Options};
pub use score::Evaluation;
use score::{Classes, Tally};
pub(crate) use scores::Scores;
pub(crate) use set::OpenSet;
pub use set::{LabelProblem, shards_in};
pub(crate) use split::join;
pub use split::{Split, TALLY_FILE, evaluate_part, split_chain_evaluation, split_evaluation};

/// The samples in memory at a time, for each thread.
const BATCH: usize = 8;

/// Where the outputs go.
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
    analog: Option<&'a Analog<'a>>,
}

/// Some samples, and what is known of them.
struct Batch<'a> {
    samples: &'a [Sample],
    /// The number of the first in its set.
    first: usize,
    labels: Option<Vec<Vec<f32>>>,
    classes: Option<&'a Classes>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(
        inputs: &'a Inputs,
        network: &'a Network,
        analog: Option<&'a Analog<'a>>,
    ) -> Self {
        let region =
            |(port, value): &(Port, ValueId)| frames::region(port, &network.values[*value], 0);
        Self {
            inputs,
            network,
            analog,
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
        options: &Options,
        out: &Path,
        observer: Observer,
    ) -> Result<Scores, Error> {
        let interface = &self.inputs.graph.host.interface;
        let (path, ports) = (file(out, interface), interface.output_ports());
        let unwritable = |source| Error::Write {
            path: path.clone(),
            source,
        };
        let mut writer = Writer::create(&path, &ports, wanted.len()).map_err(unwritable)?;
        let mut append = |outputs: &[Sample]| writer.append(outputs).map_err(unwritable);
        let on = |chip: Option<&AnalogChip>,
                  keep: &mut dyn FnMut(&[Sample]) -> Result<(), Error>| {
            self.run_on(
                chip,
                set,
                wanted.clone(),
                options.limits.sample_bytes,
                keep,
                observer,
            )
        };
        let mut scores = on(self.analog.map(|it| &it.first), &mut append)?;
        for chip in self
            .analog
            .iter()
            .flat_map(|it| it.others(options.seeds.get()))
        {
            scores.chips.extend(on(Some(&chip), &mut |_| Ok(()))?.chips);
        }
        writer.finish().map_err(unwritable)?;
        Ok(scores)
    }

    fn run_on(
        &self,
        chip: Option<&AnalogChip>,
        set: &OpenSet,
        wanted: Range<usize>,
        max_bytes: u64,
        keep: &mut dyn FnMut(&[Sample]) -> Result<(), Error>,
        observer: Observer,
    ) -> Result<Scores, Error> {
        let (host, size) = (
            &self.inputs.graph.host,
            BATCH * rayon::current_num_threads(),
        );
        let (mut total, ports) = (Scores::default(), host.interface.input_ports());
        observer(Event::progress("evaluate", 0, wanted.len()));
        for (shard, numbers) in &set.shards {
            let [start, end] =
                [wanted.start, wanted.end].map(|it| it.saturating_sub(numbers.start));
            samples::read_in_batches(shard, &ports, start..end, size, max_bytes, |samples| {
                let first = wanted.start + total.ideal.samples;
                check_prefix(host, shard, &samples, first - numbers.start)?;
                let truths = self.in_floats(&samples)?;
                let overflows = |it: &Sample| !it.iter().flatten().all(|value| value.is_finite());
                if let Some(nth) = truths.iter().position(overflows) {
                    return Err(Error::Overflow {
                        file: shard.clone(),
                        sample: first + nth - numbers.start,
                    });
                }
                let labels = set
                    .labels
                    .as_ref()
                    .map(|it| it.read(first..first + samples.len()));
                let batch = Batch {
                    samples: &samples,
                    first,
                    labels: labels.transpose()?,
                    classes: set.classes.as_ref(),
                };
                let outputs = self.score(chip, &batch, &truths, &mut total)?;
                observer(Event::progress(
                    "evaluate",
                    total.ideal.samples,
                    wanted.len(),
                ));
                keep(&outputs)
            })?;
        }
        Ok(total)
    }

    /// The accuracy on a few samples that have no labels.
    pub(crate) fn check(&self, samples: &[Sample]) -> Result<Evaluation, Error> {
        let classes = Classes::candidates(&self.inputs.graph.host.interface);
        let batch = Batch {
            samples,
            first: 0,
            labels: None,
            classes: classes.first(),
        };
        let mut scores = Scores::default();
        self.score(
            self.analog.map(|it| &it.first),
            &batch,
            &self.in_floats(samples)?,
            &mut scores,
        )?;
        Ok(scores.evaluation(&self.inputs.graph.host.interface))
    }

    fn in_floats(&self, samples: &[Sample]) -> Result<Vec<Sample>, Error> {
        samples
            .par_iter()
            .map(|it| Ok(self.floats.run(it)?))
            .collect()
    }

    /// Adds a batch to `total`, and returns its outputs: the chip's, if there is one.
    fn score(
        &self,
        chip: Option<&AnalogChip>,
        batch: &Batch,
        truths: &[Sample],
        total: &mut Scores,
    ) -> Result<Vec<Sample>, Error> {
        let add = |total: &mut Tally, outputs: &[Sample]| {
            let one = |nth: usize| {
                let labels = batch
                    .labels
                    .as_ref()
                    .and_then(|it| it.get(nth))
                    .map(Vec::as_slice);
                let interface = &self.inputs.graph.host.interface;
                let mut tally = Tally::of(
                    interface,
                    batch.classes,
                    [&outputs[nth], &truths[nth]],
                    labels,
                );
                tally.calibration_samples =
                    self.inputs.calibration.contains(&batch.samples[nth]).into();
                tally
            };
            let tallies: Vec<Tally> = (0..outputs.len()).into_par_iter().map(one).collect();
            *total = tallies.into_iter().fold(std::mem::take(total), Tally::plus);
        };
        let ideal = batch.samples.par_iter().map(|it| self.integer_outputs(it));
        let ideal = ideal.collect::<Result<Vec<_>, _>>()?;
        add(&mut total.ideal, &ideal);
        let Some((analog, chip)) = self.analog.zip(chip) else {
            return Ok(ideal);
        };
        let outputs = analog.outputs(chip, batch.samples, batch.first)?;
        total.chips.resize(1, Tally::default());
        add(&mut total.chips[0], &outputs);
        Ok(outputs)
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

/// Why the outputs of exact arithmetic do not follow the float model's, if they do not.
pub(crate) fn failure(scores: &Scores, interface: &Interface, max_error: f64) -> Option<String> {
    let mut errors = scores.ideal.errors(interface);
    errors.find(|&(_, error)| error > max_error).map(|(output, error)| {
        format!(
            "on the evaluation's samples, output `{}` is off by {} times its spread; calibrate on \
             samples like these, or raise --max-error to accept that",
            output.name,
            three_digits(error)
        )
    })
}
