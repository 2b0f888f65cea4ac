//! The memory limit of the container or service that this process runs in.

use std::fs;
use std::path::Path;

use procfs::ProcessCGroups;
use procfs::process::Process;

/// Going over the limit kills the worker with its job, so this share stays out of the jobs' reach.
const RESERVED_SHARE: u64 = 16;
const MAX_RESERVED_BYTES: u64 = 1 << 30;

/// What jobs may use, if there is a limit.
pub(crate) fn memory_for_jobs() -> Option<u64> {
    let membership = Process::myself().ok()?.cgroups().ok()?;
    let limit = tightest_limit(Path::new("/sys/fs/cgroup"), &membership)?;
    Some(limit - MAX_RESERVED_BYTES.min(limit / RESERVED_SHARE))
}

/// Of this process's group and all above it, in either version of the hierarchy.
fn tightest_limit(root: &Path, membership: &ProcessCGroups) -> Option<u64> {
    let files = membership.into_iter().filter_map(|group| {
        let (root, file) = match group.controllers.as_slice() {
            [] => (root.to_owned(), "memory.max"),
            controllers if controllers.iter().any(|one| one == "memory") => {
                (root.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let groups = Path::new(group.pathname.strip_prefix('/')?).ancestors();
        Some(groups.map(move |group| root.join(group).join(file)))
    });
    let limits = files
        .flatten()
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.min()
}

#[cfg(test)]
mod tests {
    use procfs::FromBufRead;

    use super::*;

    #[test]
    fn the_tightest_limit_on_the_way_to_the_root_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pods/memory.max", "500\n"),
            ("pods/one/memory.max", "max\n"),
            ("other/memory.max", "100\n"),
            ("memory/memory.limit_in_bytes", "700\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        let limit = |text: &str| {
            let membership = ProcessCGroups::from_buf_read(text.as_bytes()).unwrap();
            tightest_limit(root.path(), &membership)
        };
        assert_eq!(limit("0::/pods/one\n"), Some(500));
        assert_eq!(limit("0::/\n"), None);
        // A container of version 1 sees its own group as the root.
        assert_eq!(limit("5:cpu:/other\n4:memory:/docker/abc\n"), Some(700));
    }
}
