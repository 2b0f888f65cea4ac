//! What a program is made of, and a short name for exactly that build of it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kiln_proto::Hasher;
use object::{Object, ReadCache};

use crate::machine;

pub(crate) fn is_elf(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(4).read_to_end(&mut start)?;
    Ok(start == b"\x7fELF")
}

/// The loader and the shared libraries, as the loader lists them. A static program has none.
pub(crate) async fn libraries(program: &Path) -> Vec<String> {
    let mut command = tokio::process::Command::new(program);
    command.env_clear().env("LD_TRACE_LOADED_OBJECTS", "1");
    let listing = machine::ask_version(command).await.ok().flatten();
    let path = |line: &str| {
        let (named, _address) = line.rsplit_once(" (0x")?;
        Some(named[named.find('/')?..].to_owned())
    };
    listing
        .unwrap_or_default()
        .lines()
        .filter_map(path)
        .collect()
}

/// A digest of the files' build ids. A file without one is read whole.
pub(crate) fn build<'a>(files: impl Iterator<Item = &'a Path>) -> io::Result<String> {
    let mut hasher = Hasher::default();
    for path in files {
        let content = ReadCache::new(File::open(path)?);
        let elf = object::File::parse(&content).ok();
        match elf.and_then(|elf| elf.build_id().ok().flatten()) {
            Some(id) => hasher.update(id),
            None => drop(io::copy(&mut File::open(path)?, &mut hasher)?),
        }
    }
    Ok(format!("{:.12}", hasher.finish().digest.to_string()))
}

/// Changes when the file is replaced, and costs far less than its build to find out.
pub(crate) fn stamp(path: &str) -> String {
    let facts = Path::new(path).metadata().ok();
    format!(
        "{:?}",
        facts.map(|facts| (facts.len(), facts.modified().ok()))
    )
}
