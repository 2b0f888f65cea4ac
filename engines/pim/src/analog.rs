//! Runs the emitted program on a device whose crossbars do not multiply exactly.

use kiln_pim_device::{AnalogChip, Hardware, Profile};
use kiln_pim_machine::bundle::Chain;
use kiln_pim_machine::samples::Sample;
use rayon::prelude::*;

use crate::error::Error;
use crate::frames;
use crate::inputs::Inputs;
use crate::quantise::network::Network;

/// The converters are calibrated on as many samples as make about this many multiplications,
/// within bounds.
const CALIBRATION_WORK: usize = 1 << 35;
const FEWEST_SAMPLES: usize = 8;
const MOST_SAMPLES: usize = 128;

pub(crate) fn is_exact(hardware: Hardware, network: &Network) -> bool {
    network
        .weight_bits()
        .is_none_or(|bits| hardware.is_exact(bits))
}

pub(crate) struct Analog<'a> {
    hardware: Hardware<'a>,
    chain: &'a Chain,
    inputs: &'a Inputs,
    profile: Profile,
    /// That of the device's own seed.
    pub first: AnalogChip<'a>,
}

impl<'a> Analog<'a> {
    pub(crate) fn new(
        hardware: Hardware<'a>,
        chain: &'a Chain,
        inputs: &'a Inputs,
    ) -> Result<Self, Error> {
        let Inputs {
            graph, calibration, ..
        } = inputs;
        let count = (CALIBRATION_WORK / graph.work())
            .clamp(FEWEST_SAMPLES, MOST_SAMPLES)
            .min(calibration.len());
        let frame = |nth: usize| {
            frames::of_sample(
                chain,
                &graph.host,
                &calibration[nth * calibration.len() / count],
            )
        };
        let frames = (0..count).map(frame).collect::<Result<Vec<_>, _>>()?;
        let profile = Profile::record(hardware, chain, &frames)?;
        let first = AnalogChip::new(hardware, chain, &profile, 0);
        Ok(Self {
            hardware,
            chain,
            inputs,
            profile,
            first,
        })
    }

    /// The chips of the following seeds, to make `seeds` in all. There are none if all would be alike.
    pub(crate) fn others(&self, seeds: usize) -> impl Iterator<Item = AnalogChip<'a>> {
        let differ = self.hardware.device.is_random();
        (1..seeds)
            .filter(move |_| differ)
            .map(|nth| AnalogChip::new(self.hardware, self.chain, &self.profile, nth))
    }

    /// `first` is the number that the first sample has in its set.
    pub(crate) fn outputs(
        &self,
        chip: &AnalogChip,
        samples: &[Sample],
        first: usize,
    ) -> Result<Vec<Sample>, Error> {
        let share = samples.len().div_ceil(rayon::current_num_threads()).max(1);
        let some = |(nth, samples): (usize, &[Sample])| {
            let frames = samples
                .iter()
                .map(|it| frames::of_sample(self.chain, &self.inputs.graph.host, it));
            let results = chip.run(&frames.collect::<Result<Vec<_>, _>>()?, first + nth * share)?;
            Ok(Vec::from_iter(
                results.iter().map(|it| frames::outputs(self.chain, it)),
            ))
        };
        let outputs = samples.par_chunks(share).enumerate().map(some);
        Ok(outputs.collect::<Result<Vec<_>, Error>>()?.concat())
    }
}
