//! Moving the embedded stack's data to a newer major version of Postgres.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kiln_client::{Error, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::postgres_password::Password;
use super::{Postgres, Programs, unusable};

/// The data is copied into a draft, which then changes places with it in one step. So wherever this
/// is cut short, `folder` has all of it. Returns where the older data is left.
pub(crate) async fn upgrade(folder: &Path, from: &Programs, to: &Programs) -> Result<PathBuf> {
    let draft = folder.with_file_name("postgres-draft");
    let backup = folder.with_file_name(format!("postgres-{}", from.major_version));
    if backup.exists() {
        let backup = backup.display();
        return Err(Error::BadInput(format!(
            "{backup} is left from an earlier upgrade; move it away"
        )));
    }
    if draft.exists() {
        fs::remove_dir_all(&draft).map_err(unusable(&draft))?;
    }
    let older = Postgres::start(from, folder).await?;
    let password = Password::file_of(&draft);
    fs::copy(Password::file_of(folder), &password).map_err(unusable(&password))?;
    let newer = Postgres::start(to, &draft).await?;
    older.copy_into(&newer).await?;
    drop((older, newer));
    let replace = || {
        fs::remove_file(&password)?;
        renameat_with(CWD, folder, CWD, &draft, RenameFlags::EXCHANGE)?;
        fs::rename(&draft, &backup)?;
        File::open(folder.with_file_name(""))?.sync_all()
    };
    replace().map_err(unusable(folder)).map(|()| backup)
}
