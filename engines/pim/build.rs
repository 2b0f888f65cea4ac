//! Takes the engine's version, which sweeps share.

#[path = "../source_digest.rs"]
mod source_digest;

fn main() -> std::io::Result<()> {
    source_digest::export("KILN_PIM_VERSION", &[".", "sweep"])
}
