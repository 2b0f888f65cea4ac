//! What the host does on either side of the chip.

use super::Region;

impl Region {
    /// The region's size in bytes, and its array's in elements.
    pub fn elements(&self) -> usize {
        self.stored_shape.iter().product()
    }

    /// Quantises an input and lays it out as it is stored: each value is divided by its channel's
    /// scale, rounded half away from zero, and saturated to -128..=127.
    ///
    /// # Panics
    /// If `values` does not fill the region.
    pub fn quantise(&self, values: &[f32]) -> Vec<i8> {
        assert_eq!(values.len(), self.elements(), "the size of `{}`", self.name);
        let scaled = self.host_indices().zip(self.scales.iter().cycle());
        scaled
            .map(|(at, scale)| (values[at] / scale).round() as i8)
            .collect()
    }

    /// Turns a stored output into the host's array, and applies the final Softmax if there is one.
    ///
    /// # Panics
    /// If `stored` does not fill the region.
    pub fn dequantise(&self, stored: &[i8]) -> Vec<f32> {
        assert_eq!(stored.len(), self.elements(), "the size of `{}`", self.name);
        let mut values = vec![0.0; stored.len()];
        let scaled = self.host_indices().zip(self.scales.iter().cycle());
        for (&step, (at, scale)) in stored.iter().zip(scaled) {
            values[at] = f32::from(step) * scale;
        }
        if let Some(axes) = &self.softmax_axes {
            let extent: usize = self.shape[axes.clone()].iter().product();
            let stride: usize = self.shape[axes.end..].iter().product();
            for block in values.chunks_mut(extent * stride) {
                (0..stride).for_each(|first| softmax(&mut block[first..], stride));
            }
        }
        values
    }

    /// For each stored element, its index in the host's array.
    fn host_indices(&self) -> impl Iterator<Item = usize> {
        let [height, width, channels] = self.stored_shape;
        (0..self.elements()).map(move |at| match self.channels_first {
            true => at % channels * height * width + at / channels,
            false => at,
        })
    }
}

/// Normalises every `stride`th value.
fn softmax(values: &mut [f32], stride: usize) {
    let largest = values
        .iter()
        .step_by(stride)
        .fold(f32::MIN, |a, &b| a.max(b));
    let weight = |value: f32| f64::from(value - largest).exp();
    let total: f64 = values.iter().step_by(stride).map(|&it| weight(it)).sum();
    for value in values.iter_mut().step_by(stride) {
        *value = (weight(*value) / total) as f32;
    }
}
