//! Finding `initdb` and `postgres` on this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_client::{Error, Result};
use kiln_worker::{machine, tools};
use tokio::process::Command;
use tokio::time::timeout;

use crate::options::data_folder;

const OLDEST_MAJOR_VERSION: u32 = 13;
const PG_CONFIG_TIMEOUT: Duration = Duration::from_secs(10);

/// A folder with a Postgres server in it.
#[derive(Clone, Debug)]
pub struct Programs {
    pub folder: PathBuf,
    pub major_version: u32,
}

impl Programs {
    /// Looks in `setting` alone if it is given, and else in the usual places. If `cluster`, the
    /// folder given to [`super::Postgres::start`], has data, only its major version will do.
    pub async fn find(setting: Option<&Path>, cluster: Option<&Path>) -> Result<Self> {
        let version_file = cluster.map(|folder| folder.join("data/PG_VERSION"));
        let required: Option<u32> =
            version_file.and_then(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
        let folders = match setting {
            Some(folder) => vec![folder.to_owned()],
            None => {
                let own = required
                    .and_then(own_prefix)
                    .map(|prefix| prefix.join("bin"));
                usual_folders().await.into_iter().chain(own).collect()
            }
        };
        for folder in folders {
            if let Some(programs) = Self::probe(&folder).await
                && required.is_none_or(|major| major == programs.major_version)
            {
                return Ok(programs);
            }
        }
        let wanted = match required {
            Some(major) => format!("Postgres {major}, which wrote its data,"),
            None => format!("Postgres {OLDEST_MAJOR_VERSION} or later,"),
        };
        Err(Error::Unreachable(match (setting, required) {
            (Some(folder), _) => format!(
                "the embedded stack needs {wanted} and {} does not hold its initdb and postgres; \
                 correct KILN_POSTGRES_BIN",
                folder.display()
            ),
            (None, Some(major)) => format!(
                "the embedded stack needs {wanted} and found none; install it beside any other with \
                 `micromamba create -y -p {} -c conda-forge postgresql={major}`, or as the package \
                 postgresql-{major}. `kiln upgrade-postgres` can then move the data to a newer one",
                shlex::try_quote(&own_prefix(major).unwrap_or_default().to_string_lossy())
                    .unwrap_or_default()
            ),
            (None, None) => format!(
                "the embedded stack needs {wanted} and found none; install it (`make setup`, or \
                 `apt-get install postgresql`), or set KILN_POSTGRES_BIN to the folder with initdb"
            ),
        }))
    }

    async fn probe(folder: &Path) -> Option<Self> {
        let folder = folder
            .join("initdb")
            .canonicalize()
            .ok()?
            .parent()?
            .to_owned();
        // For example: postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)
        let version = machine::version_of(&folder.join("postgres")).await.ok()?;
        let major_version = version
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|n| n.parse().ok())?;
        (major_version >= OLDEST_MAJOR_VERSION).then_some(Self {
            folder,
            major_version,
        })
    }
}

/// Where to install a version that is needed only for the data that it wrote.
fn own_prefix(major_version: u32) -> Option<PathBuf> {
    Some(data_folder()?.join(format!("tools/postgres-{major_version}")))
}

/// PATH, what `make setup` installs without root, `pg_config`'s answer, and Debian's folders.
async fn usual_folders() -> Vec<PathBuf> {
    let configured = configured_folder().await;
    let debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let mut debian: Vec<_> = debian.map(|entry| entry.path().join("bin")).collect();
    debian.sort();
    (tools::search_path().into_iter())
        .chain(data_folder().map(|folder| folder.join("tools/bin")))
        .chain(configured)
        .chain(debian.into_iter().rev())
        .filter(|folder| folder.is_absolute())
        .collect()
}

async fn configured_folder() -> Option<PathBuf> {
    let mut command = Command::new("pg_config");
    let answer = command.arg("--bindir").kill_on_drop(true).output();
    let answer = timeout(PG_CONFIG_TIMEOUT, answer).await.ok()?.ok()?;
    Some(PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim()))
}
