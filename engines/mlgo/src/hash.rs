//! Short hashes that are the same on every machine and in every version, since files hold them.

use crc::{CRC_64_XZ, Crc};
use serde::{Deserialize, Serialize};

static CRC: Crc<u64> = Crc::<u64>::new(&CRC_64_XZ);

/// A function or variable, by the hash of its name.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Symbol(pub u64);

impl Symbol {
    pub(crate) fn of(name: impl AsRef<[u8]>) -> Self {
        Self(CRC.checksum(name.as_ref()))
    }
}

pub(crate) fn hash_of(numbers: impl IntoIterator<Item = u64>) -> u64 {
    let mut digest = CRC.digest();
    (numbers.into_iter()).for_each(|number| digest.update(&number.to_le_bytes()));
    digest.finalize()
}

/// A number between 0 and 1 that is drawn by chance, and is the same for the same arguments.
pub(crate) fn draw(seed: u64, what: u64) -> f64 {
    fastrand::Rng::with_seed(hash_of([seed, what])).f64()
}
