//! The embedded Postgres's password. It lies beside Postgres's folder, out of that user's reach.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kiln_client::{Error, Result};

use super::{unusable, write_private};

const HBA_FILE: &str = "data/pg_hba.conf";
/// The socket is private and the password random, so a challenge would only slow each connection.
const HBA_RULES: &str = "local all all password\nhost all all 127.0.0.1/32 password\n";

pub(crate) struct Password {
    pub secret: String,
    /// Postgres knows it, and asks for it.
    pub is_enforced: bool,
    file: PathBuf,
    rules: PathBuf,
}

impl Password {
    /// That of the Postgres in `folder`, or a new one if it has none.
    pub(crate) fn of(folder: &Path) -> Result<Self> {
        let (file, rules) = (Self::file_of(folder), folder.join(HBA_FILE));
        let stored = fs::read_to_string(&file).unwrap_or_default();
        let stored = Some(stored.trim().to_owned()).filter(|secret| !secret.is_empty());
        let is_enforced =
            stored.is_some() && fs::read_to_string(&rules).is_ok_and(|text| text == HBA_RULES);
        Ok(Self {
            secret: stored.map_or_else(random, Ok)?,
            is_enforced,
            file,
            rules,
        })
    }

    pub(crate) fn file_of(folder: &Path) -> PathBuf {
        folder.with_extension("password")
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    /// The statement that gives it to `user`.
    pub(crate) fn statement(&self, user: &str) -> String {
        let quoted = self.secret.replace('\'', "''");
        format!("ALTER ROLE {user} PASSWORD '{quoted}'\n")
    }

    /// Call it once Postgres knows the password. If it is cut short, the next start repeats both.
    pub(crate) fn enforce(&self) -> Result<()> {
        write_private(&self.file, &format!("{}\n", self.secret))?;
        self.write_rules().map_err(unusable(&self.rules))
    }

    /// The folder is another user's, so no link in the file's place is followed.
    fn write_rules(&self) -> io::Result<()> {
        // If it stays, the next step says why.
        let _ = fs::remove_file(&self.rules);
        File::create_new(&self.rules)?.write_all(HBA_RULES.as_bytes())
    }
}

fn random() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Failed(format!("there are no random numbers: {error}")))?;
    Ok(hex::encode(bytes))
}
