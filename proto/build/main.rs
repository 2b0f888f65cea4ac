//! Generates the API's Rust types and its descriptor set, without needing `protoc`, and the code
//! that follows from the list of job kinds, the pipeline's options and the releases.

mod kinds;
mod options;
mod releases;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;
use prost_reflect::DescriptorPool;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=kiln");
    println!("cargo::rerun-if-changed=releases");
    let mut files = fs::read_dir("kiln/v1")?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;
    let pool = DescriptorPool::from_file_descriptor_set(descriptors.clone())?;
    let message = |name| pool.get_message_by_name(name).ok_or(name);
    let job_spec = message("kiln.v1.JobSpec")?;

    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;
    fs::write(out_dir.join("kinds.rs"), kinds::code(&job_spec)?)?;
    let options = options::code(&message("kiln.v1.PipelineOptions")?)?;
    fs::write(out_dir.join("pipeline_options.rs"), options)?;
    fs::write(out_dir.join("releases.rs"), releases::code()?)?;

    let mut config = tonic_prost_build::Config::new();
    // Ordered maps make a message's encoding, and so its digest, repeatable.
    config.btree_map(["."]).bytes(["."]).enable_type_names();
    // Jobs are moved by the thousand, and a spec would otherwise be as large as its largest kind.
    for kind in job_spec.fields() {
        config.boxed(format!(".kiln.v1.JobSpec.kind.{}", kind.name()));
    }
    // A pair's summary holds a comparison, and `--json` prints one.
    for name in [
        "Comparison",
        "ComparedFigure",
        "FigureValue",
        "UnsuccessfulJob",
    ] {
        let attributes = "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default)]";
        config.message_attribute(format!(".kiln.v1.{name}"), attributes);
    }
    let null_if_empty = r#"#[serde(with = "crate::comparison::null_if_empty")]"#;
    config.field_attribute(".kiln.v1.ComparedFigure.interval", null_if_empty);
    tonic_prost_build::configure().compile_fds_with_config(descriptors, config)?;
    Ok(())
}
