//! A real file system that is small enough to fill: a tmpfs in a private mount namespace.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io, thread};

use super::{Process, assert_contains};

const MOUNTED_AT: &str = "KILN_TEST_SMALL_DISK";

pub(crate) struct SmallDisk {
    pub path: PathBuf,
    bytes: u64,
}

impl SmallDisk {
    /// Runs `test` with a disk of its own. A process with threads cannot enter a user namespace, so
    /// the calling test is started again inside one, which needs no privilege.
    pub(crate) async fn of(mebibytes: u64, test: impl AsyncFnOnce(Self)) {
        let bytes = mebibytes << 20;
        if let Some(path) = env::var_os(MOUNTED_AT).map(PathBuf::from) {
            let facts = rustix::fs::statvfs(&path).unwrap();
            assert_eq!(facts.f_blocks * facts.f_frsize, bytes, "not the small disk");
            return test(Self { path, bytes }).await;
        }
        let folder = tempfile::tempdir().unwrap();
        let script = format!(
            "mount -t tmpfs -o size={bytes},mode=700 small \"${MOUNTED_AT}\" && exec \"$@\""
        );
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"])
            .arg(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap()])
            .env(MOUNTED_AT, folder.path());
        let run = Process::spawn(&mut command).finish().await;
        assert!(run.status == Some(0), "{}{}", run.stdout, run.stderr);
        assert_contains(run.stdout, " 1 passed");
    }

    pub(crate) fn fill(&self) {
        let mut zeros = io::Read::take(io::repeat(0), self.bytes + 1);
        let mut filler = fs::File::create(self.filler()).unwrap();
        let error = io::copy(&mut zeros, &mut filler).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }

    pub(crate) fn make_room(&self) {
        fs::remove_file(self.filler()).unwrap();
    }

    fn filler(&self) -> PathBuf {
        self.path.join("filler")
    }

    /// A new folder on this disk, which `link` then leads to.
    pub(crate) fn back(&self, link: &Path) {
        let folder = self.path.join(link.file_name().unwrap());
        fs::create_dir(&folder).unwrap();
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(folder, link).unwrap();
    }
}
