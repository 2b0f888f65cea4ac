//! What the runners of benchmarks share: confined engines and programs, and the record of what they
//! measured.

pub(crate) mod engine;
pub(crate) mod program;
pub(crate) mod record;
pub(crate) mod series;
