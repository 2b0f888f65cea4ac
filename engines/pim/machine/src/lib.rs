//! The crossbar chip: its description, its programs, and an executor for them.
//!
//! This crate knows nothing of the compiler, so the executor is an independent check on it.

pub mod bundle;
mod energy;
pub mod executor;
pub mod isa;
pub mod listing;
pub mod samples;
pub mod simulator;
pub mod target;
pub mod timing;
