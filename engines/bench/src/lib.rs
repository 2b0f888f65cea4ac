//! Benchmarks of MuJoCo rollouts and of ONNX models, and the table of a CI matrix.
//!
//! The engines load foreign libraries, whose errors can be fatal, so each [`process::Task`] is
//! meant for a process of its own.

mod error;
pub mod matrix;
pub mod metrics;
pub mod model;
mod numbers;
pub mod process;
pub mod rollout;
mod spread;

pub use error::{Error, Result};
pub use spread::Spread;

/// A digest of the engine's sources.
pub const VERSION: &str = env!("KILN_BENCH_VERSION");
