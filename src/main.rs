//! The `kiln` binary.

fn main() -> std::process::ExitCode {
    kiln::main()
}
