//! Takes the engine's version, and that of tract, which does not state its own.

#[path = "../source_digest.rs"]
mod source_digest;

const LOCK: &str = "../../Cargo.lock";

fn main() -> std::io::Result<()> {
    let lock = std::fs::read_to_string(LOCK)?;
    let entry = lock.split_once("name = \"tract-onnx\"\n");
    let tract = entry.and_then(|(_, rest)| rest.split('"').nth(1));
    println!(
        "cargo::rustc-env=KILN_TRACT_VERSION={}",
        tract.unwrap_or("unknown")
    );
    source_digest::export("KILN_BENCH_VERSION", &["."])
}
