//! Runs a delivered folder on new inputs, instruction by instruction.

use std::path::{Path, PathBuf};

use kiln_pim_machine::bundle::{self, Chain, Region, SEGMENTS_FILE, segment_folder};
use kiln_pim_machine::executor::execute_chain;
use kiln_pim_machine::samples::{self, Sample, Writer};
use kiln_pim_machine::target::{self, Target};
use kiln_pim_model::Limits;
use kiln_pim_model::graph::Host;
use rayon::prelude::*;

use crate::error::Error;
use crate::frames;
use crate::inputs::check_prefix;

/// Each thread streams this many samples through a chip of its own at a time.
const BATCH: usize = 4;
/// Most of an input that is smaller than this may saturate by chance.
const FEWEST_TO_JUDGE: usize = 4;

/// What `kiln pipeline` delivered, in this or an earlier release.
pub struct Executable {
    chain: Chain,
    target: Target,
    host: Host,
    /// Whether to run a sample of which most values saturate.
    pub allow_saturation: bool,
}

impl Executable {
    /// The files of `folder` that are read.
    pub fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
        let names =
            bundle::FILES
                .into_iter()
                .chain([SEGMENTS_FILE, target::CONFIG_FILE, target::NOC_FILE]);
        let segments = (0..)
            .map(|index| folder.join(segment_folder(index)))
            .take_while(|it| it.is_dir());
        segments
            .chain([folder.to_owned()])
            .flat_map(move |it| names.clone().map(move |name| it.join(name)))
    }

    pub fn open(folder: &Path) -> Result<Self, Error> {
        let first = match folder.join(SEGMENTS_FILE).exists() {
            true => &folder.join(segment_folder(0)),
            false => folder,
        };
        let has = |name| first.join(name).exists();
        if has(bundle::PROGRAM_FILE) && !has(bundle::LAYOUT_FILE) && !has(bundle::WEIGHTS_FILE) {
            return Err(Error::TimingStudy(folder.to_owned()));
        }
        let chain = Chain::read(folder)?;
        Ok(Self {
            target: Target::load(&folder.join(target::CONFIG_FILE))?.target,
            host: Host::new(chain.interface.clone(), &Limits::default())?,
            chain,
            allow_saturation: false,
        })
    }

    /// `npy`, or `npz` if the model has several outputs.
    pub fn extension(&self) -> &'static str {
        samples::extension(self.chain.interface.outputs.len())
    }

    /// Writes the outputs for the samples in `inputs` to `out`, and returns their number.
    pub fn run(
        &self,
        inputs: &Path,
        out: &Path,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<usize, Error> {
        let interface = &self.chain.interface;
        let (input_ports, output_ports) = (interface.input_ports(), interface.output_ports());
        let (count, mut done) = (samples::count(inputs, &input_ports)?, 0);
        let unwritable = |source| Error::Write {
            path: out.to_owned(),
            source,
        };
        let mut writer = Writer::create(out, &output_ports, count).map_err(unwritable)?;
        let batch = BATCH * rayon::current_num_threads();
        samples::read_in_batches(
            inputs,
            &input_ports,
            0..count,
            batch,
            samples::DEFAULT_MAX_BYTES,
            |samples| {
                if should_stop() {
                    return Err(unwritable(std::io::ErrorKind::Interrupted.into()));
                }
                check_prefix(&self.host, inputs, &samples, done)?;
                for (sample, number) in samples.iter().zip(done..) {
                    self.check_range(sample, inputs, number)?;
                }
                done += samples.len();
                let outputs = samples.par_chunks(BATCH).map(|some| self.outputs(some));
                writer
                    .append(&outputs.collect::<Result<Vec<_>, _>>()?.concat())
                    .map_err(unwritable)
            },
        )?;
        writer.finish().map_err(unwritable)?;
        Ok(count)
    }

    fn check_range(&self, values: &Sample, file: &Path, sample: usize) -> Result<(), Error> {
        let regions = &self.chain.inputs;
        let arrays = self.host.feed(regions.iter().map(|it| &*it.name), values)?;
        let mut pairs = regions.iter().zip(arrays);
        let is_lost = |(region, array): &(&Region, Vec<f32>)| {
            array.len() >= FEWEST_TO_JUDGE && 2 * region.saturating(array) > array.len()
        };
        match pairs.find(is_lost).filter(|_| !self.allow_saturation) {
            Some((region, _)) => Err(Error::Saturated {
                file: file.to_owned(),
                sample,
                input: region.name.clone(),
            }),
            None => Ok(()),
        }
    }

    fn outputs(&self, samples: &[Sample]) -> Result<Vec<Sample>, Error> {
        let frames = samples
            .iter()
            .map(|sample| frames::of_sample(&self.chain, &self.host, sample));
        let results = execute_chain(
            &self.chain,
            &self.target,
            &frames.collect::<Result<Vec<_>, _>>()?,
        )?;
        Ok(results
            .iter()
            .map(|frame| frames::outputs(&self.chain, frame))
            .collect())
    }
}
