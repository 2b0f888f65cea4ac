//! Runs a bundle on real values, and fails on anything that a chip might get wrong.
//!
//! Each core follows program order, and runs until it must wait for another. The order in which
//! cores take turns cannot matter: vector clocks show whether two accesses to global memory, or a
//! `sync` and a `wait`, are ordered by the program or only happened to come out right this time.

mod arithmetic;
mod chip;
mod clock;
mod core;
mod crossbars;
mod error;
mod global;
mod load;
mod local;
mod shared;

pub use crossbars::{Crossbars, Product};
pub use error::{ExecutionError, Site, Space, Violation};
pub use load::LoadError;

use std::collections::HashMap;

use crate::bundle::{Bundle, Chain};
use crate::target::Target;

/// The stored bytes of each of a bundle's inputs, or of each of its outputs.
pub type Frame = Vec<Vec<u8>>;

/// Some errors show only between one pass and the next, so samples repeat to fill this many.
const MIN_PASSES: usize = 3;

/// Streams `samples` through the repeating program, and returns the outputs for each.
///
/// A core's nth pass loads sample n and stores output n. [`Region`] converts between those
/// bytes and real values.
///
/// [`Region`]: crate::bundle::Region
pub fn execute(
    bundle: &Bundle,
    target: &Target,
    samples: &[Frame],
) -> Result<Vec<Frame>, ExecutionError> {
    load::check(bundle, target, samples)?;
    if samples.is_empty() {
        return Ok(Vec::new());
    }
    let passes = samples.len().max(MIN_PASSES);
    let mut outputs = chip::Chip::new(bundle, samples, passes, None).run()?;
    for pass in samples.len()..passes {
        let first = pass % samples.len();
        if outputs[pass] != outputs[first] {
            return Err(ExecutionError::Unrepeatable { first, pass });
        }
    }
    outputs.truncate(samples.len());
    Ok(outputs)
}

/// The same for each of a chain's segments in turn.
pub fn execute_chain(
    chain: &Chain,
    target: &Target,
    samples: &[Frame],
) -> Result<Vec<Frame>, ExecutionError> {
    in_turn(chain, samples, |_, bundle, frames| {
        execute(bundle, target, frames)
    })
}

/// Runs a chain on `crossbars`. Their errors may take a value past the bound that the compiler
/// proved for it, so a result that does not fit its width saturates.
pub fn execute_chain_on(
    chain: &Chain,
    target: &Target,
    samples: &[Frame],
    crossbars: Crossbars,
) -> Result<Vec<Frame>, ExecutionError> {
    in_turn(chain, samples, |segment, bundle, frames| {
        load::check(bundle, target, frames)?;
        let mut own = |product: &Product| {
            crossbars(&Product {
                segment,
                ..*product
            })
        };
        chip::Chip::new(bundle, frames, frames.len(), Some(&mut own)).run()
    })
}

fn in_turn(
    chain: &Chain,
    samples: &[Frame],
    mut run: impl FnMut(usize, &Bundle, &[Frame]) -> Result<Vec<Frame>, ExecutionError>,
) -> Result<Vec<Frame>, ExecutionError> {
    let given =
        |frame: &Frame| HashMap::from_iter(chain.wires.inputs.iter().copied().zip(frame.clone()));
    let mut carried: Vec<HashMap<usize, Vec<u8>>> = samples.iter().map(given).collect();
    let frames = |carried: &[HashMap<_, Vec<u8>>], wires: &[usize]| {
        let frame = |sample: &HashMap<_, Vec<u8>>| {
            wires
                .iter()
                .filter_map(|it| sample.get(it).cloned())
                .collect()
        };
        Vec::from_iter(carried.iter().map(frame))
    };
    for (index, (bundle, wires)) in chain.segments.iter().enumerate() {
        let results = run(index, bundle, &frames(&carried, &wires.inputs))?;
        for (sample, frame) in carried.iter_mut().zip(results) {
            sample.extend(wires.outputs.iter().copied().zip(frame));
        }
    }
    Ok(frames(&carried, &chain.wires.outputs))
}
