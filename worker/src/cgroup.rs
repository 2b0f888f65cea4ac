//! The memory limit of the container or service that this process runs in.

use std::fs;
use std::path::Path;

/// Going over the limit kills the worker with its job, so this share stays out of the jobs' reach.
const KEPT_SHARE: u64 = 16;
const KEPT_AT_MOST: u64 = 1 << 30;

/// What jobs may use, if there is a limit.
pub fn memory_for_jobs() -> Option<u64> {
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = tightest_limit(Path::new("/sys/fs/cgroup"), &membership)?;
    Some(limit - KEPT_AT_MOST.min(limit / KEPT_SHARE))
}

/// Of this process's group and all above it, in either version of the hierarchy.
fn tightest_limit(root: &Path, membership: &str) -> Option<u64> {
    let files = membership.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|one| one == "memory") => {
                (root.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let groups = Path::new(group).ancestors();
        Some(groups.map(move |group| root.join(group).join(file)))
    });
    let limits = files
        .flatten()
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.min()
}

#[cfg(test)]
mod tests {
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
        let limit = |membership| tightest_limit(root.path(), membership);
        assert_eq!(limit("0::/pods/one\n"), Some(500));
        assert_eq!(limit("0::/\n"), None);
        // A container of version 1 sees its own group as the root.
        assert_eq!(limit("5:cpu:/other\n4:memory:/docker/abc\n"), Some(700));
    }
}
