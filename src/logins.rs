//! The secrets that `kiln login` keeps, one for each farm.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use kiln_client::{Error, Result};
use kiln_proto::Digest;

use crate::options::Globals;

pub(crate) struct Login(PathBuf);

impl Login {
    /// The scheme is part of the name, so that a secret never goes to a farm in the clear by a slip.
    pub(crate) fn of(server: &str, globals: &Globals) -> Result<Self> {
        let address = globals.connector()?.address_of(server)?.to_lowercase();
        let name = format!("{:.32}.token", Digest::of(address).to_string());
        Ok(Self(globals.home()?.join("logins").join(name)))
    }

    pub(crate) fn read(&self) -> Result<Option<String>> {
        match fs::read_to_string(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read
                .map(Some)
                .map_err(|error| Error::unreadable(&self.0, &error)),
        }
    }

    /// Only its owner can read the file.
    pub(crate) fn write(&self, secret: &str) -> Result<()> {
        let folder = self.0.with_file_name("");
        let write = || {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(secret.as_bytes())?;
            io::Result::Ok(file.persist(&self.0)?)
        };
        write()
            .map(drop)
            .map_err(|error| Error::file(&self.0, error))
    }

    pub(crate) fn remove(&self) -> Result<()> {
        fs::remove_file(&self.0).map_err(|error| Error::file(&self.0, error))
    }
}
