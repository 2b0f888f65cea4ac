//! Kiln's worker.
