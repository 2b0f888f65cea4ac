//! The compiler from files to files. Every program here runs in the executor.

mod accuracy;
mod calibration;
mod chips;
mod figures;
mod harness;
mod limits;
mod operators;
mod options;
mod random;
#[cfg(feature = "real-networks")]
mod real_networks;
mod scale;
