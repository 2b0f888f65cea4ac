//! Traces, tunes and learns LLVM's inlining decisions, through the interactive channel of a stock
//! clang.
//!
//! A [`Session`] compiles one module: [`flags`] vets its command, `process` runs clang and `channel`
//! answers it, from a [`Policy`] or a `search`. [`trace`], [`tune`] and [`practise`] turn a session
//! into a [`Product`]. Products are kept in an [`archive`], and [`report`] gathers a corpus's into
//! its files. [`plan`] shares out the work.
//!
//! A [`link`] and the objects' [`Layout`]s give each module's [`Usage`], which says what an object
//! costs the program. The [`launcher`] answers the clang of a normal build.

pub mod archive;
mod channel;
mod error;
mod example;
pub mod extract;
pub mod flags;
#[cfg(test)]
mod fuzz;
mod hash;
pub mod launcher;
mod layout;
mod learn;
pub mod link;
pub mod plan;
pub mod policy;
mod process;
mod product;
mod recording;
mod remarks;
pub mod report;
mod search;
mod session;
mod sites;
mod size;
mod tfrecord;
pub mod training;
mod usage;

pub use error::{Cause, Error, Fault};
pub use layout::Layout;
pub use learn::Examples;
pub use policy::Policy;
pub use process::ProcessLimits;
pub use product::{Brief, Bulk, Figures, Product, Tuning, baseline, practise, trace, tune};
pub use recording::{Decisions, Recording};
pub use session::{Abilities, DefaultSlot, Module, Session, Toolchain};
pub use usage::{Linkage, Usage};

/// A digest of the engine's sources.
pub const VERSION: &str = env!("KILN_MLGO_VERSION");
