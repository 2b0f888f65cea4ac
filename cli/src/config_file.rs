//! Reading the files that people write, with errors that name the file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use kiln_config_reader::{Format, parse, typed, unknown_key, whole};
use serde::de::DeserializeOwned;

use kiln_client::{Error, Result};

const MAX_BYTES: u64 = 16 << 20;

pub(crate) fn format_of(path: &Path) -> Result<Format> {
    Format::of(path).ok_or_else(|| Error::file(path, "its name must end in .toml, .yaml or .json"))
}

pub fn read<T: DeserializeOwned>(path: &Path, format: Format) -> Result<T> {
    parse(&read_text(path, MAX_BYTES)?, format).map_err(|problem| Error::file(path, problem))
}

/// For a fault that shows only after reading.
pub fn line_of_key(path: &Path, format: Format, key: &str) -> Option<usize> {
    kiln_config_reader::line_of_key(&read_text(path, MAX_BYTES).ok()?, format, key)
}

pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::unreadable(path, &error))?;
    if bytes.len() as u64 > max_bytes {
        let problem = format!("the file is over the limit of {} MiB", max_bytes >> 20);
        return Err(Error::file(path, problem));
    }
    kiln_config_reader::decode(&bytes)
        .map(String::from)
        .ok_or_else(|| Error::file(path, "the file is not Unicode text; save it as UTF-8"))
}
