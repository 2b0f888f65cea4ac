//! The compiler from files to files. Every program here runs in the executor.

mod accuracy;
mod calibration;
mod chips;
mod costs;
mod device;
mod evaluation;
mod figures;
mod harness;
mod limits;
mod masks;
mod objectives;
mod onnx_examples;
mod operators;
mod options;
mod random;
#[cfg(feature = "real-networks")]
mod real_networks;
mod scale;
mod segments;
mod weight_bits;
