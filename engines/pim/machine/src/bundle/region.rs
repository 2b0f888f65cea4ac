//! An array in global memory, and how the host converts between it and real values.

use serde::{Deserialize, Serialize};

/// An input or output of the chip. Element `i` of the host's array is stored as integer number
/// `sum(i[axis] * strides[axis])`, and stands for `integer * scale + offset`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub name: String,
    pub address: u64,
    /// The width of each integer: 8, 16 or 32.
    pub bits: u8,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    /// The shape of `scales` and of `offsets`. Each size is that of `shape`, or 1.
    pub scale_shape: Vec<usize>,
    pub scales: Vec<f32>,
    pub offsets: Vec<f32>,
}

impl Region {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.elements() * self.element_bytes()
    }

    fn element_bytes(&self) -> usize {
        usize::from(self.bits / 8)
    }

    /// The stored integers for the host's array. They round half away from zero, and saturate.
    ///
    /// # Panics
    /// If `values` does not fill the region.
    pub fn quantise(&self, values: &[f32]) -> Vec<i32> {
        assert_eq!(values.len(), self.elements(), "the size of `{}`", self.name);
        let most = i32::MAX >> (32 - self.bits);
        let mut stored = vec![0; values.len()];
        for (value, [at, entry]) in values.iter().zip(self.places()) {
            let steps = (value - self.offsets[entry]) / self.scales[entry];
            stored[at] = (steps.round() as i32).clamp(-most - 1, most);
        }
        stored
    }

    /// How many of the host's values lie over a step beyond what the integers reach.
    pub fn saturating(&self, values: &[f32]) -> usize {
        let most = (i32::MAX >> (32 - self.bits)) as f32 + 2.0;
        let is_beyond = |&(value, [_, entry]): &(&f32, [usize; 2])| {
            (value - self.offsets[entry]).abs() > most * self.scales[entry]
        };
        values.iter().zip(self.places()).filter(is_beyond).count()
    }

    /// The host's array for the stored integers.
    ///
    /// # Panics
    /// If `stored` does not fill the region.
    pub fn dequantise(&self, stored: &[i32]) -> Vec<f32> {
        assert_eq!(stored.len(), self.elements(), "the size of `{}`", self.name);
        let real =
            |[at, entry]: [usize; 2]| stored[at] as f32 * self.scales[entry] + self.offsets[entry];
        self.places().map(real).collect()
    }

    /// The region's bytes, for integers that fit its width.
    pub fn encode(&self, stored: &[i32]) -> Vec<u8> {
        let bytes = |integer: &i32| integer.to_le_bytes().into_iter().take(self.element_bytes());
        stored.iter().flat_map(bytes).collect()
    }

    pub fn decode(&self, bytes: &[u8]) -> Vec<i32> {
        let integer = |element: &[u8]| {
            let mut word = [0; 4];
            word[4 - element.len()..].copy_from_slice(element);
            i32::from_le_bytes(word) >> (32 - self.bits)
        };
        bytes.chunks(self.element_bytes()).map(integer).collect()
    }

    /// For each element of the host's array, where it is stored and which scale it takes.
    fn places(&self) -> impl Iterator<Item = [usize; 2]> {
        let mut places = vec![[0; 2]];
        for ((&size, &stride), &scales) in
            self.shape.iter().zip(&self.strides).zip(&self.scale_shape)
        {
            let along = |&[at, entry]: &[usize; 2]| {
                (0..size).map(move |index| [at + index * stride, entry * scales + index % scales])
            };
            places = places.iter().flat_map(along).collect();
        }
        places.into_iter()
    }
}
