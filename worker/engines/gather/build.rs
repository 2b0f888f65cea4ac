//! Takes the engine's version, which is a digest of its sources.

use std::path::PathBuf;
use std::{fs, io};

use sha2::{Digest, Sha256};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let (mut unvisited, mut digest) = (vec![PathBuf::from("src")], Sha256::new());
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                unvisited.push(entry?.path());
            }
            unvisited.sort();
        } else {
            digest.update(Sha256::digest(fs::read(path)?));
        }
    }
    let version = digest.finalize();
    println!("cargo::rustc-env=KILN_GATHER_VERSION={version:x}");
    Ok(())
}
