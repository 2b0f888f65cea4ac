//! The HEAPLab fork's folder: `config.json`, and `core_K.pim` or `core_K.json` for each core.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use super::record::{BINARY_BYTES, Record, Stream, to_binary};
use super::{ByteBudget, Listing, ListingError, ListingProblem, json, parse_file};
use crate::isa::{CoreId, Program};

pub(crate) const CONFIG_FILE: &str = "config.json";
/// The magic number, and version 1.
const BINARY_HEADER: &[u8] = b"PIMB\x01\0\0\0";

pub(crate) fn read(folder: &Path, budget: &mut ByteBudget) -> Result<Listing, ListingError> {
    let refuse = |problem| ListingError {
        file: folder.to_owned(),
        problem,
    };
    let config = folder.join(CONFIG_FILE);
    if !config.exists() {
        return Err(refuse(ListingProblem::NoConfigFile));
    }
    let config = parse_file(&config, budget, json::config)?;
    let mut streams = BTreeMap::new();
    for id in 0..config.cores().map_err(refuse)? {
        let [binary, text] = ["pim", "json"].map(|kind| folder.join(format!("core_{id}.{kind}")));
        let stream = if binary.exists() {
            parse_file(&binary, budget, binary_stream)?
        } else if text.exists() {
            parse_file(&text, budget, |bytes| json::stream(bytes, id))?
        } else {
            return Err(refuse(ListingProblem::NoCoreFile { core: id }));
        };
        streams.insert(id, stream);
    }
    config.assemble(streams).map_err(refuse)
}

fn binary_stream(bytes: &[u8]) -> Result<Stream, ListingProblem> {
    let body = bytes.strip_prefix(BINARY_HEADER);
    let Some((count, body)) = body.and_then(<[u8]>::split_first_chunk) else {
        return Err(ListingProblem::BinaryHeader);
    };
    let count = u32::from_le_bytes(*count) as usize;
    let (records, _) = body.as_chunks::<BINARY_BYTES>();
    let Some(records) = records.get(..count) else {
        let found = records.len();
        return Err(ListingProblem::TruncatedBinary { found, count });
    };
    let mut stream = Stream::default();
    for record in records {
        stream.push(&Record::from_binary(record))?;
    }
    Ok(stream)
}

/// Writes `config.json` and the `.pim` files into a new folder.
pub fn write_folder(program: &Program, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    let count = program.cores.last().map_or(0, |last| last.core.0 + 1);
    let mut groups = BTreeMap::new();
    // The fork wants a file and an entry even for a core without work.
    for id in 0..count {
        let core = program.position(CoreId(id)).map(|at| &program.cores[at]);
        groups.insert(format!("core{id}"), core.map_or(&[][..], |it| &it.groups));
        let instructions = core.map_or(&[][..], |it| &it.instructions);
        let mut bytes = [BINARY_HEADER, &(instructions.len() as u32).to_le_bytes()].concat();
        bytes.extend(instructions.iter().flat_map(to_binary));
        fs::write(folder.join(format!("core_{id}.pim")), bytes)?;
    }
    let config = serde_json::json!({"core_cnt": count, "array_group_map": groups});
    fs::write(folder.join(CONFIG_FILE), format!("{config}\n"))
}
