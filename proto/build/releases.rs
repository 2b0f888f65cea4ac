//! The list of the APIs that `scripts/record-release.sh` has recorded.

use std::fs;

use semver::Version;

use crate::Result;

pub(crate) fn code() -> Result<String> {
    let mut releases = Vec::new();
    for entry in fs::read_dir(fs::canonicalize("releases")?)? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        releases.push((Version::parse(&name)?, path));
    }
    releases.sort();
    let entries = (releases.iter())
        .map(|(version, path)| format!("(\"{version}\", include_bytes!({path:?}))"));
    Ok(format!("&[{}]", Vec::from_iter(entries).join(", ")))
}
