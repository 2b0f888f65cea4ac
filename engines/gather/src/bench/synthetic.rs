//! A table of random bytes, which no file system can compress or leave as a hole.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use kiln_npy::{Dtype, Header};

use crate::{Error, NpyFile, Result};

const CHUNK_BYTES: u64 = 4 << 20;

/// One file serves every row size, since only its header differs.
pub struct Synthetic {
    file: File,
    path: PathBuf,
    bytes: u64,
}

fn header(rows: u64, row_bytes: u64) -> Vec<u8> {
    let header = Header {
        dtype: Dtype::byte(),
        fortran_order: false,
        shape: vec![rows, row_bytes],
    };
    header.to_bytes()
}

impl Synthetic {
    /// `progress` is told the bytes written so far.
    pub fn create(path: &Path, bytes: u64, mut progress: impl FnMut(u64)) -> Result<Self> {
        let file = File::create_new(path).map_err(Error::Write)?;
        let (mut random, mut chunk) = (fastrand::Rng::with_seed(0), vec![0; CHUNK_BYTES as usize]);
        // Every such header is padded to the same length.
        let start = header(bytes, 1).len() as u64;
        for done in (0..bytes).step_by(chunk.len()) {
            let chunk = &mut chunk[..CHUNK_BYTES.min(bytes - done) as usize];
            random.fill(chunk);
            file.write_all_at(chunk, start + done)
                .map_err(Error::Write)?;
            progress(done + chunk.len() as u64);
        }
        let path = path.to_owned();
        Ok(Self { file, path, bytes })
    }

    pub fn set_row_bytes(&self, row_bytes: u64) -> Result<()> {
        let header = header(self.bytes.checked_div(row_bytes).unwrap_or(0), row_bytes);
        self.file.write_all_at(&header, 0).map_err(Error::Write)
    }

    pub fn open(&self) -> Result<NpyFile> {
        NpyFile::open_as(&self.path, "the generated table")
    }
}
