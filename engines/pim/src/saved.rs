//! Files that pass between the steps of one job. Only the same version of the compiler reads them.

use std::fs;
use std::path::Path;

use kiln_pim_model::graph::Graph;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::quantise::network::Network;

pub(crate) fn load_network(path: &Path, graph: &Graph) -> Result<Network, Error> {
    let interface = graph.host.interface.clone();
    Ok(Network {
        interface,
        ..load(path)?
    })
}

pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let bytes = postcard::to_stdvec(&(crate::VERSION, value)).map_err(std::io::Error::other);
    let written = bytes.and_then(|bytes| fs::write(path, bytes));
    written.map_err(|source| Error::Write {
        path: path.to_owned(),
        source,
    })
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = fs::read(path).map_err(|source| Error::Read {
        path: path.to_owned(),
        source,
    })?;
    match postcard::take_from_bytes::<&str>(&bytes) {
        Ok((crate::VERSION, rest)) => postcard::from_bytes(rest).map_err(|_| Error::OtherEngine),
        _ => Err(Error::OtherEngine),
    }
}
