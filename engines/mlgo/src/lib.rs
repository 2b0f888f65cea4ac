//! Traces and tunes LLVM's inlining decisions, through the interactive channel of a stock clang.
//!
//! A [`Session`] compiles one module: `flags` vets its command, `process` runs clang and `channel`
//! answers it. [`trace`] and [`tune`] turn a session into a [`Product`]. Products are kept in a
//! [`archive`], and [`report`] gathers a corpus's into training data. [`plan`] shares out the work.

pub mod archive;
mod channel;
mod error;
mod example;
pub mod extract;
pub mod flags;
#[cfg(test)]
mod fuzz;
pub mod plan;
mod process;
mod product;
pub mod report;
mod search;
mod session;
mod size;
mod tfrecord;

pub use error::{Cause, Error, Fault};
pub use process::ProcessLimits;
pub use product::{Figures, Product, trace, tune};
pub use session::{DefaultSlot, Module, Session, Toolchain};

/// A digest of the engine's sources.
pub const VERSION: &str = env!("KILN_MLGO_VERSION");
