//! What the runners of benchmarks share: confined engines and programs, and the record of what they
//! measured.

pub mod engine;
pub mod program;
pub mod record;
pub mod series;
