//! Folders that are slow to make, which tests share across processes and runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// The folder `name`, as `make` fills it. It is made again when `inputs`, which stands for all that
/// its content depends on, has changed. Tests only read it.
pub(crate) async fn fixture(name: &str, inputs: &str, make: impl AsyncFnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    let locked = tokio::task::spawn_blocking(|| lock.lock().map(|()| lock));
    let _lock = locked.await.unwrap().unwrap();

    // The record is there only while the folder is whole.
    let record = folder.with_extension("inputs");
    if !fs::read_to_string(&record).is_ok_and(|recorded| recorded == inputs) {
        fs::write(&record, "").unwrap();
        fs::remove_dir_all(&folder).unwrap();
        fs::create_dir(&folder).unwrap();
        make(&folder).await;
        fs::write(&record, inputs).unwrap();
    }
    folder
}

/// Stands for a program among the inputs of a [`fixture`].
pub(crate) fn build_of(program: impl AsRef<Path>) -> String {
    let program = program.as_ref().canonicalize().unwrap();
    let modified = program.metadata().unwrap().modified().unwrap();
    format!("{} {modified:?}\n", program.display())
}
