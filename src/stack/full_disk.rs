//! Telling when a full disk is why the stack failed, which its logs may hide or have no space for.

use std::path::Path;

use kiln_client::Error;

/// In bytes free.
const NEARLY_FULL: u64 = 1 << 20;
/// How far back from a log's end the cause of a failure can lie.
const LAST_LINES: usize = 20;
/// The system says the first. Postgres says the second when a write is cut short.
const SIGNS: [&str; 2] = ["No space left on device", "Check free disk space"];

/// The error for `failure`, if the disk of `folder` is full or `log` says that it was. `initdb`
/// removes its files when it fails, so by now the disk may have space again.
pub(crate) fn diagnose(failure: &str, folder: &Path, log: &str) -> Option<Error> {
    let is_full = rustix::fs::statvfs(folder)
        .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < NEARLY_FULL);
    let mut last_lines = log.lines().rev().take(LAST_LINES);
    let was_full = last_lines.any(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    (is_full || was_full).then(|| {
        Error::Unreachable(format!(
            "{failure}, and the disk of {} is full; make room there, or set another KILN_HOME",
            folder.display()
        ))
    })
}
