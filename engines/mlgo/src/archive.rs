//! A file that holds the outcomes of several modules, each of which can be read by itself.
//!
//! An outcome is a line of JSON, and then its example, object and answers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Fault, Figures, Product};

const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
struct EntryHeader {
    label: String,
    outcome: Result<Figures, Fault>,
    lengths: [u32; 3],
}

pub struct Writer(BufWriter<File>);

impl Writer {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self(BufWriter::new(File::create(path)?)))
    }

    pub fn add(&mut self, label: String, outcome: Result<Product, Fault>) -> io::Result<()> {
        let (outcome, parts) = match outcome {
            Ok(made) => (Ok(made.figures), [made.example, made.object, made.answers]),
            Err(fault) => (Err(fault), Default::default()),
        };
        let mut lengths = [0; 3];
        for (length, part) in lengths.iter_mut().zip(&parts) {
            *length = u32::try_from(part.len()).map_err(io::Error::other)?;
        }
        let header = EntryHeader {
            label,
            outcome,
            lengths,
        };
        serde_json::to_writer(&mut self.0, &header)?;
        self.0.write_all(b"\n")?;
        parts.iter().try_for_each(|part| self.0.write_all(part))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// An outcome whose bulk is still on disk.
pub struct Entry {
    pub outcome: Result<Figures, Fault>,
    file: Arc<Path>,
    offset: u64,
    lengths: [u32; 3],
}

impl From<Fault> for Entry {
    fn from(fault: Fault) -> Self {
        Self {
            outcome: Err(fault),
            file: Path::new("").into(),
            offset: 0,
            lengths: [0; 3],
        }
    }
}

impl Entry {
    /// Its example, object and answers.
    pub(crate) fn parts(&self) -> io::Result<[Vec<u8>; 3]> {
        let (file, mut offset) = (File::open(&self.file)?, self.offset);
        let mut parts = self.lengths.map(|length| vec![0; length as usize]);
        for part in &mut parts {
            file.read_exact_at(part, offset)?;
            offset += part.len() as u64;
        }
        Ok(parts)
    }
}

/// Each outcome in a file, with its label.
pub fn list(path: &Path) -> io::Result<Vec<(String, Entry)>> {
    let (mut reader, file) = (BufReader::new(File::open(path)?), Arc::<Path>::from(path));
    let (mut entries, mut line) = (Vec::new(), Vec::new());
    let size = reader.get_ref().metadata()?.len();
    while (&mut reader)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)?
        > 0
    {
        let header: EntryHeader = serde_json::from_slice(&line)?;
        let entry = Entry {
            outcome: header.outcome,
            file: file.clone(),
            offset: reader.stream_position()?,
            lengths: header.lengths,
        };
        reader.seek_relative(header.lengths.map(i64::from).iter().sum())?;
        if reader.stream_position()? > size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        entries.push((header.label, entry));
        line.clear();
    }
    Ok(entries)
}
