//! Seeded weights and inputs, which are the same on every machine.

use kiln_pim_machine::bundle::Input;
use kiln_pim_machine::samples::{Element, Sample};
use rand_pcg::Pcg32;
use rand_pcg::rand_core::{RngCore, SeedableRng};

use crate::graph::{Graph, Image};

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

/// Values for the tensor of each of the graph's input ports, with a deviation of about 1.
///
/// Like a photograph, each has broad patches under fine grain. Pure noise would average out in a
/// network's pools, and leave the outputs alike for every seed.
pub fn seeded_inputs(graph: &Graph, seed: u64) -> Vec<Vec<f32>> {
    let mut noise = Noise::new(seed);
    let shapes = graph.inputs.iter().map(|port| graph.shape(port.tensor));
    shapes.map(|shape| image(shape, &mut noise)).collect()
}

/// A sample of the model's own inputs. Floats are those of [`seeded_inputs`], and bytes are the
/// same spread over their range. Other integers are 0 or 1, which suits both indices and masks.
pub fn seeded_sample(graph: &Graph, seed: u64) -> Sample {
    let (tensors, mut noise) = (seeded_inputs(graph, seed), Noise::new(!seed));
    let array = |input: &Input| {
        let Some(index) = graph.inputs.iter().position(|it| it.name == input.name) else {
            let count = input.shape.iter().product();
            return (0..count)
                .map(|_| f32::from(noise.draw(1.0) > 0.0))
                .collect();
        };
        let byte = |x: f32| (48.0 * x).round().clamp(-128.0, 127.0);
        let typed = |&x: &f32| match input.element {
            Element::Uint8 => byte(x) + 128.0,
            Element::Int8 => byte(x),
            _ => x,
        };
        let values = graph.inputs[index].view.read(&tensors[index]);
        values.iter().map(typed).collect()
    };
    graph.host.interface.inputs.iter().map(array).collect()
}

fn image(shape: &[usize], noise: &mut Noise) -> Vec<f32> {
    let (&channels, space) = shape.split_last().unwrap_or((&1, &[]));
    let width = if space.len() > 2 {
        space[space.len() - 1]
    } else {
        1
    };
    let shape = Image::of(&[1, space.iter().product::<usize>() / width, width, channels]);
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
