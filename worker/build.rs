//! Takes the runners' version, which is part of every job kind's.

#[path = "../engines/source_digest.rs"]
mod source_digest;

fn main() -> std::io::Result<()> {
    let roots = [
        "src/benchmark.rs",
        "src/benchmark",
        "src/kinds.rs",
        "src/kinds",
        "src/runner.rs",
        "src/toolchain.rs",
        "../comparison",
        "../proto",
    ];
    source_digest::export("KILN_RUNNERS_VERSION", &roots)
}
