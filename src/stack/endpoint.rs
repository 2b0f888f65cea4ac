//! What a stack that is ready publishes for the commands that join it.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::options::Values;

#[derive(Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub url: String,
    pub on_demand: bool,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub in_force: Values,
    /// What the variables and the settings file said, before the flags of `kiln up`.
    pub inherited: Values,
}

impl Settings {
    pub(crate) fn max_blob(&self) -> Option<ByteSize> {
        self.in_force
            .get("max_blob")?
            .first()?
            .parse()
            .ok()
            .map(ByteSize)
    }
}
