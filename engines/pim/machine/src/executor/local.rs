//! A core's local memory, which remembers which bytes have been written.

use std::ops::Range;

use super::{Space, Violation};

/// Registers are signed, so nothing beyond this can be addressed.
const ADDRESSABLE_BYTES: u64 = 1 << 31;

pub(crate) struct LocalMemory {
    size: u64,
    /// Grows to the highest address written, as most programs use little of each core.
    bytes: Vec<u8>,
    /// One bit for each of `bytes`.
    written: Vec<u64>,
}

impl LocalMemory {
    pub(crate) fn new(size: u64) -> Self {
        Self {
            size: size.min(ADDRESSABLE_BYTES),
            bytes: Vec::new(),
            written: Vec::new(),
        }
    }

    pub(crate) fn read(&self, address: i64, bytes: u64) -> Result<&[u8], Violation> {
        let range = self.range(address, bytes)?;
        for (word, mask) in words(&range) {
            let unwritten = mask & !self.written.get(word).copied().unwrap_or(0);
            if unwritten != 0 {
                return Err(Violation::Unwritten {
                    space: Space::Local,
                    address: 64 * word as u64 + u64::from(unwritten.trailing_zeros()),
                });
            }
        }
        Ok(self.bytes.get(range).unwrap_or_default())
    }

    /// The bytes to overwrite, which now count as written.
    pub(crate) fn write(&mut self, address: i64, bytes: u64) -> Result<&mut [u8], Violation> {
        let range = self.range(address, bytes)?;
        if range.end > self.bytes.len() {
            self.bytes.resize(range.end, 0);
            self.written.resize(range.end.div_ceil(64), 0);
        }
        for (word, mask) in words(&range) {
            self.written[word] |= mask;
        }
        Ok(&mut self.bytes[range])
    }

    /// Checks that these bytes exist.
    pub(crate) fn range(&self, address: i64, bytes: u64) -> Result<Range<usize>, Violation> {
        match u64::try_from(address) {
            Ok(start) if start.saturating_add(bytes) <= self.size => {
                Ok(start as usize..(start + bytes) as usize)
            }
            _ => Err(Violation::OutOfRange {
                space: Space::Local,
                address: address.into(),
                bytes,
                size: self.size,
            }),
        }
    }
}

/// The words of the bitmap that `range` touches, each with the bits that it covers.
fn words(range: &Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (range.start / 64..range.end.div_ceil(64)).map(|word| {
        let from = range.start.saturating_sub(64 * word);
        let beyond = (64 * (word + 1)).saturating_sub(range.end);
        (word, (u64::MAX << from) & (u64::MAX >> beyond))
    })
}
