//! Typical inputs of each group, recorded while the program runs.

use std::collections::BTreeMap;

use kiln_pim_machine::bundle::Chain;
use kiln_pim_machine::executor::{ExecutionError, Frame, Product, execute_chain_on};
use kiln_pim_machine::target::Target;
use rayon::prelude::*;

use crate::array::Scratch;
use crate::chip::AnalogChip;
use crate::hardware::Hardware;
use crate::noise;
use crate::settings::Device;

/// The input vectors that are kept for each group.
const KEPT: usize = 128;

/// A segment, a core's position in its program, and one of its groups.
pub(crate) type Place = [usize; 3];

#[derive(Default)]
pub struct Profile(pub(crate) BTreeMap<Place, GroupInputs>);

#[derive(Default)]
pub(crate) struct GroupInputs {
    pub bits: u8,
    pub mvmuls: usize,
    /// Those with the lowest keys are kept, which is a fair choice that no order affects.
    vectors: BTreeMap<u64, Vec<i32>>,
    /// For each bit of the inputs, the vectors in which it is set least and most often. A few
    /// typical vectors would miss them, and ADCs whose range left them out would all clip at once.
    extremes: BTreeMap<(u8, End), (Rank, Vec<i32>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Least,
    Most,
}

/// How extreme a vector is, and its key.
type Rank = (i64, u64);

impl GroupInputs {
    pub(crate) fn vectors(&self) -> Vec<Vec<i32>> {
        self.vectors.values().cloned().collect()
    }

    pub(crate) fn extremes(&self) -> Vec<Vec<i32>> {
        self.extremes
            .values()
            .map(|(_, vector)| vector.clone())
            .collect()
    }

    fn record(&mut self, key: u64, inputs: &[i32]) {
        self.offer(key, inputs);
        let half = 1 << (self.bits - 1);
        for bit in 0..self.bits {
            let set: i64 = inputs
                .iter()
                .map(|&it| i64::from(((it ^ half) >> bit) & 1))
                .sum();
            // A drive of all zeros is not converted.
            if set > 0 {
                self.offer_extreme((bit, End::Least), (-set, key), inputs);
                self.offer_extreme((bit, End::Most), (set, key), inputs);
            }
        }
    }

    fn add_extremes(&mut self, more: &Self) {
        for (&place, (rank, inputs)) in &more.extremes {
            self.offer_extreme(place, *rank, inputs);
        }
    }

    fn offer_extreme(&mut self, place: (u8, End), rank: Rank, inputs: &[i32]) {
        if self
            .extremes
            .get(&place)
            .is_none_or(|(known, _)| rank > *known)
        {
            self.extremes.insert(place, (rank, inputs.to_vec()));
        }
    }

    fn offer(&mut self, key: u64, inputs: &[i32]) {
        if self.vectors.len() < KEPT || self.vectors.keys().next_back() > Some(&key) {
            self.vectors.insert(key, inputs.to_vec());
        }
        if self.vectors.len() > KEPT {
            self.vectors.pop_last();
        }
    }
}

impl Profile {
    /// Errors move a layer's inputs, and ADCs that were set for exact ones may then all clip. So a
    /// chip that is calibrated in exact arithmetic runs the samples again, and adds its extremes.
    pub fn record(
        hardware: Hardware,
        chain: &Chain,
        samples: &[Frame],
    ) -> Result<Self, ExecutionError> {
        let mut profile = Self::of_run(chain, hardware.target, samples, None)?;
        // Chips of all seeds share the profile.
        let device = &Device {
            seed: Device::default().seed,
            ..hardware.device.clone()
        };
        let chip = AnalogChip::new(Hardware { device, ..hardware }, chain, &profile, 0);
        for (place, more) in Self::of_run(chain, hardware.target, samples, Some(&chip))?.0 {
            profile.0.entry(place).or_default().add_extremes(&more);
        }
        Ok(profile)
    }

    fn of_run(
        chain: &Chain,
        target: &Target,
        samples: &[Frame],
        chip: Option<&AnalogChip>,
    ) -> Result<Self, ExecutionError> {
        let share = samples.len().div_ceil(rayon::current_num_threads()).max(1);
        let some = |(nth, samples): (usize, &[Frame])| {
            let (mut profile, mut scratch) = (Self::default(), Scratch::default());
            execute_chain_on(chain, target, samples, &mut |it: &Product| {
                let group = profile
                    .0
                    .entry([it.segment, it.core, it.group])
                    .or_default();
                (group.bits, group.mvmuls) = (it.input_bits, group.mvmuls + 1);
                group.record(
                    noise::key([nth * share + it.sample, it.instruction].map(|it| it as u64)),
                    it.inputs,
                );
                chip.map_or_else(
                    || it.exact(),
                    |chip| chip.multiply(it, nth * share, &mut scratch),
                )
            })?;
            Ok(profile)
        };
        let profiles = samples.par_chunks(share).enumerate().map(some);
        profiles.try_reduce(Self::default, |mut all, more| {
            for (place, more) in more.0 {
                let group = all.0.entry(place).or_default();
                (group.bits, group.mvmuls) = (more.bits, group.mvmuls + more.mvmuls);
                more.vectors
                    .iter()
                    .for_each(|(&key, inputs)| group.offer(key, inputs));
                group.add_extremes(&more);
            }
            Ok(all)
        })
    }
}
