//! Takes the engine's version.

#[path = "../source_digest.rs"]
mod source_digest;

const SOURCES: [&str; 10] = [
    "src",
    "Cargo.toml",
    "machine/src",
    "machine/Cargo.toml",
    "model/src",
    "model/Cargo.toml",
    "sweep/src",
    "../../../document/src",
    "../../../report/src",
    "../../../Cargo.lock",
];

fn main() -> std::io::Result<()> {
    source_digest::export("KILN_PIM_VERSION", &SOURCES)
}
