//! Tables in which every word holds its own number, so that any row can be checked.

use std::fs::{self, File};
use std::path::PathBuf;

use kiln_gather::{Engine, Mode, Options, Pool, Table};
use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;

pub(crate) const ENGINES: [Engine; 2] = [Engine::IoUring, Engine::Pread];

/// On a real disk, which the temporary folder may not be.
pub(crate) fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub(crate) fn pool(engine: Engine) -> Pool {
    let options = Options {
        engine,
        rings: 2.try_into().unwrap(),
        ..Options::default()
    };
    Pool::new(options).unwrap()
}

/// A version 1 file with exactly this header text.
pub(crate) fn npy(text: &str, data: &[u8]) -> Vec<u8> {
    let length = u16::try_from(text.len()).unwrap().to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], text.as_bytes(), data].concat()
}

pub(crate) fn evict(path: &std::path::Path) {
    let file = File::open(path).unwrap();
    file.sync_data().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
}

pub(crate) struct Numbered {
    pub path: PathBuf,
    rows: i64,
    words: i64,
    _folder: TempDir,
}

impl Numbered {
    pub(crate) fn new(rows: i64, row_bytes: i64) -> Self {
        Self::starting_at(128, rows, row_bytes)
    }

    pub(crate) fn starting_at(offset: usize, rows: i64, row_bytes: i64) -> Self {
        let (folder, words) = (folder(), row_bytes / 4);
        let text =
            format!("{{'descr': '<u4', 'fortran_order': False, 'shape': ({rows}, {words})}}");
        let mut bytes = npy(&format!("{text:0$}\n", offset - 11), &[]);
        for word in 0..(rows * words) as u32 {
            bytes.extend_from_slice(&word.to_le_bytes());
        }
        let path = folder.path().join("table.npy");
        fs::write(&path, bytes).unwrap();
        Self {
            path,
            rows,
            words,
            _folder: folder,
        }
    }

    pub(crate) fn open(&self, engine: Engine, mode: Mode) -> Table {
        pool(engine).open(&self.path, mode).unwrap()
    }

    #[track_caller]
    pub(crate) fn check(&self, indices: &[i64], found: &[u8]) {
        let mut words = found.as_chunks().0.iter();
        for index in indices {
            let first = index.rem_euclid(self.rows) * self.words;
            for word in first..first + self.words {
                assert_eq!(
                    words.next(),
                    Some(&(word as u32).to_le_bytes()),
                    "row {index}"
                );
            }
        }
        assert_eq!(found.len() as i64, indices.len() as i64 * self.words * 4);
    }
}
