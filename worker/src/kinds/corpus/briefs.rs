//! The file in which a parent tells its children about their modules. Each brief has its length
//! before it, so that a child reads only its own.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use kiln_mlgo::{Brief, archive};

/// Returns where each starts.
pub(super) fn write<'a>(
    path: &Path,
    briefs: impl Iterator<Item = &'a Brief>,
) -> io::Result<Vec<u64>> {
    let (mut file, mut starts, mut end) = (BufWriter::new(File::create(path)?), Vec::new(), 0);
    for brief in briefs {
        let bytes = archive::encode(brief)?;
        file.write_all(&(bytes.len() as u64).to_le_bytes())?;
        file.write_all(&bytes)?;
        starts.push(end);
        end += (size_of::<u64>() + bytes.len()) as u64;
    }
    file.flush().map(|()| starts)
}

pub(super) fn read(path: &Path, start: u64) -> io::Result<Brief> {
    let (file, mut length) = (File::open(path)?, [0; size_of::<u64>()]);
    file.read_exact_at(&mut length, start)?;
    let mut bytes = vec![0; u64::from_le_bytes(length).min(file.metadata()?.len()) as usize];
    file.read_exact_at(&mut bytes, start + length.len() as u64)?;
    archive::decode(&bytes)
}
