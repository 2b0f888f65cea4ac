//! What the other users of a farm's machine can read.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use kiln_client::Client;

use crate::rig::*;

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn a_folder_store_is_its_owners_alone() {
    let mut farm = Farm::start().await;
    let file = farm.sample("weights", 100);
    round_trip(&farm.client, &file).await;
    let folders = ["home/store", "home/store/sha256"].map(|name| farm.path(name));
    assert_eq!(folders.each_ref().map(mode), [0o700; 2]);

    for folder in &folders {
        fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    }
    farm.replace_coordinator().await;
    assert_eq!(folders.each_ref().map(mode), [0o700; 2]);
    round_trip(&farm.client, &file).await;
}

#[tokio::test]
async fn a_file_that_a_secret_is_printed_into_is_its_owners_alone() {
    let farm = Farm::start().await;
    for (name, line) in [
        ("token", "token create --role viewer"),
        ("link", "dashboard"),
    ] {
        let file = File::create(farm.path(name)).unwrap();
        file.set_permissions(Permissions::from_mode(0o644)).unwrap();
        assert!(
            farm.command(line)
                .stdout(file)
                .output()
                .unwrap()
                .status
                .success()
        );
        assert_eq!(mode(farm.path(name)), 0o600, "{line}");
    }
    let viewer = Client::lazy(farm.client.address(), &farm.read("token")).unwrap();
    assert_eq!(viewer.workers().await.unwrap(), []);
}
