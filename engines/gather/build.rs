//! Takes the engine's version.

#[path = "../source_digest.rs"]
mod source_digest;

fn main() -> std::io::Result<()> {
    source_digest::export("KILN_GATHER_VERSION", &["."])
}
