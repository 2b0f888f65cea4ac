//! Files that pass between the steps of one job. Only the same version of the compiler reads them.

use std::fs;
use std::path::{Component, Path, PathBuf};

use kiln_pim_machine::bundle::Chain;
use kiln_pim_model::graph::Graph;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::error::Error;
use crate::quantise::network::Network;

/// The quantised network, and whatever a step has compiled for later ones.
#[derive(Deserialize)]
pub(crate) struct Saved {
    pub network: Network,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Saved {
    /// Takes in all the files of the `compiled` folder.
    pub(crate) fn write(
        path: &Path,
        network: &Network,
        compiled: Option<&Path>,
    ) -> Result<(), Error> {
        let mut files = Vec::new();
        if let Some(folder) = compiled {
            let unreadable = |source| Error::Read {
                path: folder.to_owned(),
                source,
            };
            for entry in WalkDir::new(folder).sort_by_file_name() {
                let file = entry.map_err(|it| unreadable(it.into()))?.into_path();
                if let (true, Ok(name)) = (file.is_file(), file.strip_prefix(folder)) {
                    files.push((name.to_owned(), fs::read(&file).map_err(unreadable)?));
                }
            }
        }
        save(path, &(network, files))
    }

    pub(crate) fn read(path: &Path, graph: &Graph) -> Result<Self, Error> {
        let mut saved: Self = load(path)?;
        saved.network.interface = graph.host.interface.clone();
        Ok(saved)
    }

    /// The program. Its files lie beside `neighbour` for a moment.
    pub(crate) fn chain(&self, neighbour: &Path) -> Result<Chain, Error> {
        let folder = scratch_beside(neighbour)?;
        self.unpack(folder.path())?;
        Ok(Chain::read(folder.path())?)
    }

    pub(crate) fn unpack(&self, folder: &Path) -> Result<(), Error> {
        for (name, bytes) in &self.files {
            if !name
                .components()
                .all(|it| matches!(it, Component::Normal(_)))
            {
                return Err(Error::OtherEngine);
            }
            let path = folder.join(name);
            let written = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, bytes));
            written.map_err(|source| Error::Write { path, source })?;
        }
        Ok(())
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
