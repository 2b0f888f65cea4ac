//! Files that pass between the steps of one job. Only the same version of the compiler reads them.

use std::fs;
use std::path::{Component, Path, PathBuf};

use kiln_pim_machine::bundle::Chain;
use kiln_pim_model::graph::Graph;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::error::Error;
use crate::execute::Executable;
use crate::quantise::network::Network;

/// The quantised network, and the files of its program if a later step needs them.
#[derive(Deserialize)]
pub(crate) struct Saved {
    pub network: Network,
    program: Vec<(PathBuf, Vec<u8>)>,
}

impl Saved {
    /// `program` is a folder that holds a delivered program, or nothing.
    pub(crate) fn write(
        path: &Path,
        network: &Network,
        program: Option<&Path>,
    ) -> Result<(), Error> {
        let mut files = Vec::new();
        for (folder, file) in program
            .iter()
            .flat_map(|it| Executable::files(it).map(move |file| (it, file)))
        {
            if let (true, Ok(name)) = (file.exists(), file.strip_prefix(folder)) {
                let bytes = fs::read(&file).map_err(|source| Error::Read {
                    path: file.clone(),
                    source,
                })?;
                files.push((name.to_owned(), bytes));
            }
        }
        save(path, &(network, files))
    }

    pub(crate) fn read(path: &Path, graph: &Graph) -> Result<Self, Error> {
        let mut saved: Self = load(path)?;
        saved.network.interface = graph.host.interface.clone();
        Ok(saved)
    }

    /// The program, if there is one. Its files lie beside `neighbour` for a moment.
    pub(crate) fn chain(&self, neighbour: &Path) -> Result<Option<Chain>, Error> {
        if self.program.is_empty() {
            return Ok(None);
        }
        let folder = scratch_beside(neighbour)?;
        for (name, bytes) in &self.program {
            if !name
                .components()
                .all(|it| matches!(it, Component::Normal(_)))
            {
                return Err(Error::OtherEngine);
            }
            let path = folder.path().join(name);
            let written = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, bytes));
            written.map_err(|source| Error::Write { path, source })?;
        }
        Ok(Some(Chain::read(folder.path())?))
    }
}

pub(crate) fn scratch_beside(file: &Path) -> Result<TempDir, Error> {
    let path = file.parent().unwrap_or(Path::new("")).to_owned();
    TempDir::new_in(&path).map_err(|source| Error::Write { path, source })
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
