//! A file that holds the outcomes of several modules, each of which can be read by itself.
//!
//! An outcome is a line of JSON, and then its bulk.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Bulk, Fault, Figures, Product};

const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
struct EntryHeader {
    label: String,
    outcome: Result<Figures, Fault>,
    length: u32,
}

/// The form in which the steps of a job pass things on. Only the same version of Kiln reads it.
pub fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(io::Error::other)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

pub struct Writer(BufWriter<File>);

impl Writer {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self(BufWriter::new(File::create(path)?)))
    }

    pub fn add(&mut self, label: String, outcome: Result<Product, Fault>) -> io::Result<()> {
        let (outcome, bulk) = match outcome {
            Ok(made) => (Ok(made.figures), encode(&made.bulk)?),
            Err(fault) => (Err(fault), Vec::new()),
        };
        self.write(label, outcome, &bulk)
    }

    pub fn copy(&mut self, label: String, entry: &Entry) -> io::Result<()> {
        self.write(label, entry.outcome.clone(), &entry.bytes()?)
    }

    fn write(
        &mut self,
        label: String,
        outcome: Result<Figures, Fault>,
        bulk: &[u8],
    ) -> io::Result<()> {
        let length = u32::try_from(bulk.len()).map_err(io::Error::other)?;
        let header = EntryHeader {
            label,
            outcome,
            length,
        };
        serde_json::to_writer(&mut self.0, &header)?;
        self.0.write_all(b"\n")?;
        self.0.write_all(bulk)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// An outcome whose bulk is still on disk.
#[derive(Clone)]
pub struct Entry {
    pub outcome: Result<Figures, Fault>,
    file: Arc<Path>,
    offset: u64,
    length: u32,
}

impl From<Fault> for Entry {
    fn from(fault: Fault) -> Self {
        Self {
            outcome: Err(fault),
            file: Path::new("").into(),
            offset: 0,
            length: 0,
        }
    }
}

impl Entry {
    /// Only a success has any.
    pub fn bulk(&self) -> io::Result<Bulk> {
        decode(&self.bytes()?)
    }

    pub(crate) fn bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length as usize];
        if self.length > 0 {
            File::open(&self.file)?.read_exact_at(&mut bytes, self.offset)?;
        }
        Ok(bytes)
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
            length: header.length,
        };
        reader.seek_relative(header.length.into())?;
        if reader.stream_position()? > size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        entries.push((header.label, entry));
        line.clear();
    }
    Ok(entries)
}
