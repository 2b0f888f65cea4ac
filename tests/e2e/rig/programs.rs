//! The other programs that tests run. A test that lacks one fails.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Sandbox;

/// Where `scripts/setup.sh` installs.
pub(crate) fn tools_folder() -> PathBuf {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
    data.unwrap().join("kiln/tools")
}

/// What `scripts/path.sh` makes of PATH.
fn search_path() -> Vec<PathBuf> {
    let tools = ["python/bin", "bin"].map(|part| tools_folder().join(part));
    let path: OsString = env::var_os("PATH").unwrap_or_default();
    tools.into_iter().chain(env::split_paths(&path)).collect()
}

pub(crate) fn installed(name: &str) -> PathBuf {
    let mut places = search_path().into_iter().map(|folder| folder.join(name));
    let found = places.find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("the tests need {name}; run `scripts/setup.sh --test`"))
}

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Sandbox {
    /// Like [`Sandbox::command`], for a program that may need the others.
    pub(crate) fn launch(&self, program: &Path, line: &str) -> Command {
        let mut command = self.command_of(program, line);
        command.env("PATH", env::join_paths(search_path()).unwrap());
        command
    }
}
