//! Gives the client commands what the engines know of their files.

use kiln_cli::formats::{Formats, GatherInputs};
use kiln_client::{Error, Result};
use kiln_gather::{IndexFile, NpyFile, Selection};
use kiln_pim_machine::target::{BUILTIN_NAMES, Target};

pub const FORMATS: Formats = Formats {
    zoo: kiln_pim_model::zoo::NAMES,
    builtin_targets: BUILTIN_NAMES,
    noc_file: |config| Target::noc_path(config).map_err(|error| Error::BadInput(error.to_string())),
    external_data: |model, limits| {
        let limits = kiln_worker::kinds::pipeline_limits(limits)?.model;
        kiln_pim_model::external_files(model, &limits)
            .map_err(|error| Error::BadInput(error.to_string()))
    },
    check_gather,
};

fn check_gather(inputs: GatherInputs) -> Result<()> {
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
