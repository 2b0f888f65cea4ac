//! An input vector, cut into the drives that a crossbar gets one after another.

pub(crate) struct Drive {
    /// From 0, for the lowest bits.
    pub number: u32,
    /// Of its values.
    pub total: u32,
    /// With 1-bit drives: where its rows are in [`Drives::listed`], and whether those are the rows
    /// that are 0, since they are fewer.
    pub listed: std::ops::Range<usize>,
    pub is_inverted: bool,
}

/// Drives of all zeros are left out.
#[derive(Default)]
pub(crate) struct Drives {
    pub each: Vec<Drive>,
    pub listed: Vec<u32>,
    /// The inputs, moved up by half their range.
    pub inputs: Vec<u32>,
    bits: u32,
}

impl Drives {
    /// `inputs` have `input_bits`, and each drive has `bits` of them.
    pub(crate) fn cut(&mut self, inputs: impl Iterator<Item = i32>, input_bits: u8, bits: u32) {
        self.inputs.clear();
        self.inputs
            .extend(inputs.map(|it| (it as u32).wrapping_add(1 << (input_bits - 1))));
        self.bits = bits;
        self.each.clear();
        let (rows, count) = (self.inputs.len(), u32::from(input_bits).div_ceil(bits));
        self.listed.resize(count as usize * rows + 1, 0);
        let mut end = 0;
        for number in 0..count {
            let total = self.values(number).fold(0, u32::wrapping_add);
            let (start, is_inverted) = (end, 2 * total as usize > rows);
            if total > 0 && bits == 1 {
                for (input, row) in self.inputs.iter().zip(0..) {
                    self.listed[end] = row;
                    end += (((input >> number) & 1) ^ u32::from(is_inverted)) as usize;
                }
            }
            self.each.extend((total > 0).then_some(Drive {
                number,
                total,
                listed: start..end,
                is_inverted,
            }));
        }
    }

    pub(crate) fn values(&self, number: u32) -> impl Iterator<Item = u32> {
        let (shift, mask) = (number * self.bits, (1 << self.bits) - 1);
        self.inputs.iter().map(move |it| (it >> shift) & mask)
    }
}
