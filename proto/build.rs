//! Generates the API's Rust types and its descriptor set, without needing `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

const BOXED_KINDS: &str = "gather gather_bench matrix model pipeline rollout sweep tool trace tune";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=kiln");
    let mut files = fs::read_dir("kiln/v1")?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>, std::io::Error>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;

    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;
    let mut config = tonic_prost_build::Config::new();
    // Ordered maps make a message's encoding, and so its digest, repeatable.
    config.btree_map(["."]).bytes(["."]).enable_type_names();
    // Jobs are moved by the thousand, and a spec would otherwise be as large as its largest kind.
    for kind in BOXED_KINDS.split(' ') {
        config.boxed(format!(".kiln.v1.JobSpec.kind.{kind}"));
    }
    tonic_prost_build::configure().compile_fds_with_config(descriptors, config)?;
    Ok(())
}
