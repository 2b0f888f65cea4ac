//! Seeded random numbers, and arrays of numbers as `.npy` files.

use std::f64::consts::TAU;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use kiln_npy::{Dtype, Header};

/// Standard normal numbers by the Box-Muller method, the same ones on every call.
pub(crate) fn normal() -> impl Iterator<Item = f64> {
    let mut random = fastrand::Rng::with_seed(0);
    std::iter::repeat_with(move || {
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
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
