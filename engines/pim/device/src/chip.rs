//! One manufactured chip: every group of a program, each with its own errors.

use std::collections::BTreeMap;

use kiln_pim_machine::bundle::Chain;
use kiln_pim_machine::executor::{ExecutionError, Frame, Product, execute_chain_on};
use rayon::prelude::*;

use crate::array::{Array, Scratch, Spread};
use crate::hardware::Hardware;
use crate::noise;
use crate::profile::{GroupInputs, Place, Profile};

/// Keeps the streams of random numbers apart.
enum Purpose {
    Programming,
    Ranges,
    Bias,
    Reading,
}

pub struct AnalogChip<'a> {
    hardware: Hardware<'a>,
    chain: &'a Chain,
    seed: u64,
    groups: BTreeMap<Place, (Array, Spread)>,
}

fn key(seed: u64, purpose: Purpose, numbers: impl IntoIterator<Item = usize>) -> u64 {
    noise::key(
        [seed, purpose as u64]
            .into_iter()
            .chain(numbers.into_iter().map(|it| it as u64)),
    )
}

impl<'a> AnalogChip<'a> {
    /// Writes and calibrates the `nth` chip from the device's seed. The profile is the chain's.
    pub fn new(hardware: Hardware<'a>, chain: &'a Chain, profile: &Profile, nth: usize) -> Self {
        let seed = u64::from(hardware.device.seed) + nth as u64;
        let bundles = Vec::from_iter(chain.bundles());
        let bits = bundles
            .iter()
            .map(|it| Vec::from_iter(it.program.cores.iter().map(|it| it.weight_bits())));
        let bits = Vec::from_iter(bits);
        let make = |(&place, inputs): (&Place, &GroupInputs)| {
            let [segment, core, group] = place;
            let (matrix, vectors) = (&*bundles[segment].matrices[core][group], inputs.vectors());
            let key = |purpose| key(seed, purpose, place);
            let mut array = Array::program(
                hardware,
                matrix,
                bits[segment][core][group],
                key(Purpose::Programming),
            );
            array.calibrate(
                &[inputs.extremes(), vectors.clone()].concat(),
                inputs.bits,
                key(Purpose::Ranges),
            );
            let exact = |vector: &[i32]| matrix.times(vector, inputs.bits);
            let one = array.measure(
                &vectors,
                inputs.bits,
                key(Purpose::Bias),
                exact,
                hardware.device.correct_bias,
            );
            let [error, signal] = [one.error, one.signal].map(|it| it * inputs.mvmuls as f64);
            (place, (array, Spread { error, signal }))
        };
        Self {
            hardware,
            chain,
            seed,
            groups: profile.0.par_iter().map(make).collect(),
        }
    }

    /// Each group's error on the profile's inputs, added over its `mvmul`s. A group is given by
    /// its segment, its core's position in the program, and its number.
    pub fn spreads(&self) -> impl Iterator<Item = ([usize; 3], Spread)> {
        self.groups
            .iter()
            .map(|(&place, &(_, spread))| (place, spread))
    }

    /// Runs some samples. Read noise follows from their numbers, which count from `first`.
    pub fn run(&self, samples: &[Frame], first: usize) -> Result<Vec<Frame>, ExecutionError> {
        let mut scratch = Scratch::default();
        let mut multiply = |it: &Product| self.multiply(it, first, &mut scratch);
        execute_chain_on(self.chain, self.hardware.target, samples, &mut multiply)
    }

    pub(crate) fn multiply(&self, it: &Product, first: usize, scratch: &mut Scratch) -> Vec<i64> {
        let (array, _) = &self.groups[&[it.segment, it.core, it.group]];
        let key = key(
            self.seed,
            Purpose::Reading,
            [it.segment, it.core, it.instruction, first + it.sample],
        );
        let mut results = vec![0; it.matrix.columns];
        array.multiply(it.inputs, it.input_bits, key, scratch, &mut results);
        results
    }
}
