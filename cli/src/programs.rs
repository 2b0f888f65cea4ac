//! The flags by which a command names the programs that its job is to run.

use std::path::PathBuf;

/// The programs for a worker that the command itself runs, on the embedded stack.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Programs (not on a farm)")]
pub struct Programs {
    /// Clang 19 or later [default: the newest on PATH]
    #[arg(long = "clang_path", alias = "clang-path", value_name = "PATH")]
    pub clang_path: Option<PathBuf>,
    /// Measure objects with this [default: by the same rule, without it]
    #[arg(long = "llvm_size_path", alias = "llvm-size-path", value_name = "PATH")]
    pub llvm_size_path: Option<PathBuf>,
    /// Start clang through this
    #[arg(long = "launcher_path", alias = "launcher-path", value_name = "PATH")]
    pub launcher_path: Option<PathBuf>,
}
