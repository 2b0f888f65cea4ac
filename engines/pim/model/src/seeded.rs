//! Seeded weights and inputs, which are the same on every machine.

use rand_pcg::Pcg32;
use rand_pcg::rand_core::{RngCore, SeedableRng};

use crate::graph::{Graph, Shape};

/// Cells along each side of the coarse grid behind a seeded input.
const PATCHES: usize = 4;

pub(crate) struct Noise(Pcg32);

impl Noise {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Pcg32::seed_from_u64(seed))
    }

    /// Uniform, with a mean of 0 and the given standard deviation.
    pub(crate) fn draw(&mut self, deviation: f32) -> f32 {
        let unit = (self.0.next_u32() >> 8) as f32 / (1 << 23) as f32 - 1.0;
        unit * 3_f32.sqrt() * deviation
    }

    pub(crate) fn vector(&mut self, len: usize, deviation: f32) -> Vec<f32> {
        (0..len).map(|_| self.draw(deviation)).collect()
    }
}

/// One input for each of the graph's ports, in stored order, with a deviation of about 1.
///
/// Like a photograph, it has broad patches under fine grain. Pure noise would average out in a
/// network's pools, and leave the outputs alike for every seed.
pub fn seeded_inputs(graph: &Graph, seed: u64) -> Vec<Vec<f32>> {
    let mut noise = Noise::new(seed);
    let shapes = graph.inputs.iter().map(|port| graph.shape(port.tensor));
    shapes.map(|shape| image(shape, &mut noise)).collect()
}

fn image(shape: Shape, noise: &mut Noise) -> Vec<f32> {
    let offsets = noise.vector(shape.channels, 0.6);
    let patches = noise.vector(PATCHES * PATCHES * shape.channels, 0.6);
    let grain = 0.5 + noise.draw(0.2);
    let mut values = Vec::with_capacity(shape.elements());
    for row in 0..shape.height {
        for column in 0..shape.width {
            let patch = row * PATCHES / shape.height * PATCHES + column * PATCHES / shape.width;
            let colours = offsets.iter().zip(&patches[patch * shape.channels..]);
            values.extend(colours.map(|(offsets, patch)| offsets + patch + noise.draw(grain)));
        }
    }
    values
}
