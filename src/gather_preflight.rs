//! Lets `kiln gather` refuse bad input before it hashes and uploads a large table.

use kiln_client::cli::gather::Preflight;
use kiln_client::{Error, Result};
use kiln_gather::{IndexFile, NpyFile, Selection};

pub fn check(inputs: Preflight) -> Result<()> {
    let limits = kiln_worker::kinds::gather_limits(inputs.max_indices, inputs.max_output_bytes);
    let check = || {
        let table = inputs.table.map(NpyFile::open).transpose()?;
        let index = IndexFile::new(NpyFile::open(inputs.index)?)?;
        match table {
            Some(table) => Selection::new(table, index, limits).map(drop),
            None => limits.admit(&index),
        }
    };
    check().map_err(|error| Error::BadInput(error.to_string()))
}
