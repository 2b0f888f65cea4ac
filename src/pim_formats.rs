//! Lets the client commands find the further files that a model or a target refers to.

use kiln_client::Error;
use kiln_client::cli::pipeline::PimFormats;
use kiln_pim_machine::target::{BUILTIN_NAMES, Target};

pub const PIM_FORMATS: PimFormats = PimFormats {
    zoo: kiln_pim_model::zoo::NAMES,
    builtin_targets: BUILTIN_NAMES,
    noc_file: |config| Target::noc_path(config).map_err(|error| Error::BadInput(error.to_string())),
    external_data: |model, limits| {
        let limits = kiln_worker::kinds::pipeline_limits(limits)?.model;
        kiln_pim_model::external_files(model, &limits)
            .map_err(|error| Error::BadInput(error.to_string()))
    },
};
