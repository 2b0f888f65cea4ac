//! Seeded random numbers, and arrays of numbers as `.npy` files.

use std::f64::consts::TAU;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use kiln_npy::{Dtype, Header};

/// Standard normal numbers by the Box-Muller method.
pub(crate) fn normal(seed: u32) -> impl Iterator<Item = f64> {
    let mut random = fastrand::Rng::with_seed(seed.into());
    std::iter::repeat_with(move || {
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
    })
}

/// The numbers of SplitMix64, from 0 to 1. `rollout/mjx.py` draws the same ones.
pub(crate) fn uniform(seed: u32) -> impl Iterator<Item = f64> {
    (1..).map(move |count: u64| {
        let bits = count
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .wrapping_add(seed.into());
        let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ bits >> 31) >> 11) as f64 / (1_u64 << 53) as f64
    })
}

pub(crate) fn save(path: &Path, shape: &[usize], values: &[f64]) -> io::Result<()> {
    let header = Header {
        dtype: Dtype::float(8),
        fortran_order: false,
        shape: shape.iter().map(|&dim| dim as u64).collect(),
    };
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(&header.to_bytes())?;
    for value in values {
        file.write_all(&value.to_le_bytes())?;
    }
    file.flush()
}
