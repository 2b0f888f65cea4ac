//! The commands that run or administer the service. Client commands are in `kiln-client`.

pub mod bench;
pub mod corpus;
pub mod doctor;
pub mod migrate;
mod probes;
pub mod server;
pub mod simulate;
pub mod token;
pub mod up;
pub mod worker;

use kiln_client::Error;

/// The exit status and message for a coordinator's error in this process.
pub fn from_server(error: kiln_server::Error) -> Error {
    match error {
        kiln_server::Error::Invalid(_) | kiln_server::Error::NotFound(_) => {
            Error::BadInput(error.to_string())
        }
        _ => Error::Unreachable(error.to_string()),
    }
}
