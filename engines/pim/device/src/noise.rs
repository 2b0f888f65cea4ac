//! Normal deviates that depend on a key alone, and are the same on every processor.

use std::sync::LazyLock;

use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::{RngCore, SeedableRng};

const TABLE: usize = 1 << 17;
/// The most deviates that are taken from the table in one piece.
pub(crate) const RUN: usize = 256;

/// Looking a deviate up takes a small part of the time of computing it. They come in pairs of
/// opposite signs, so their mean is 0, and are shuffled, so neighbours are unrelated.
static DEVIATES: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let mut stream = Stream::new(0);
    let mut draw = |_| {
        let radius = libm::sqrt(-2.0 * libm::log(1.0 - stream.uniform()));
        let deviate = (radius * libm::cos(std::f64::consts::TAU * stream.uniform())) as f32;
        [deviate, -deviate]
    };
    let mut table = Vec::from_iter((0..TABLE / 2).flat_map(&mut draw));
    for last in (1..TABLE).rev() {
        table.swap(last, stream.0.next_u64() as usize % (last + 1));
    }
    table.extend_from_within(..RUN);
    table
});

/// Mixes numbers into one, by SplitMix64's steps.
pub(crate) fn key(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(0, |key: u64, part| {
        let key = (key ^ part).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let key = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        key ^ (key >> 31)
    })
}

pub(crate) struct Stream(Pcg64Mcg);

impl Stream {
    pub(crate) fn new(key: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(key))
    }

    /// From 0 up to 1.
    pub(crate) fn uniform(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub(crate) fn normal(&mut self) -> f64 {
        self.normals()[0].into()
    }

    pub(crate) fn normals(&mut self) -> &'static [f32] {
        &DEVIATES[self.0.next_u32() as usize % TABLE..][..RUN]
    }
}
