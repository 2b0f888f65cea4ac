//! Feeds a parser mutated versions of good input. In the tests a seeded generator mutates them, and
//! under `scripts/fuzz.sh` libFuzzer does, guided by coverage.
//!
//! A property panics if what it is given breaks a rule, and says whether the parser accepted it.

// This is test code, in which a failure is a panic.
#![allow(clippy::unwrap_used)]
// The script sets `fuzzing`.
#![allow(unexpected_cfgs)]

#[cfg(fuzzing)]
#[allow(unsafe_code)]
mod guided;
mod mutate;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

const CASES: u64 = 3000;

/// The property must accept each of `samples`, and must both accept and refuse some mutated ones.
pub fn check(samples: &[Vec<u8>], property: impl Fn(&[u8]) -> bool) {
    for sample in samples {
        assert!(property(sample), "refused: {}", sample.escape_ascii());
    }
    if let Some(path) = env::var_os("KILN_FUZZ_REPLAY") {
        property(&fs::read(path).unwrap());
        return;
    }
    #[cfg(fuzzing)]
    guided::run(samples, &property);
    let holds = |&seed: &u64| {
        let input = mutate::one_of(samples, &mut fastrand::Rng::with_seed(seed));
        catch_unwind(AssertUnwindSafe(|| property(&input)))
            .unwrap_or_else(|_| panic!("seed {seed} gave: {}", input.escape_ascii()))
    };
    let accepted = (0..CASES).filter(holds).count() as u64;
    assert!((1..CASES).contains(&accepted), "{accepted} were accepted");
}

/// A sample for one of a property's several readers.
pub fn for_reader(reader: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&[reader], content.as_ref()].concat()
}

/// Which of `count` readers an input is for, and its content.
pub fn reader_of(input: &[u8], count: u8) -> (u8, &[u8]) {
    let parts = input.split_first();
    parts.map_or((0, input), |(reader, content)| (reader % count, content))
}

/// For parsers that take a path. It is in memory where the machine allows.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new());
        Self(folder.unwrap())
    }
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }
}
