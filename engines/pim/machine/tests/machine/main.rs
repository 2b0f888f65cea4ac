//! The crate as its callers see it.
#![cfg(test)]

mod arithmetic;
mod assembly;
mod bundle;
mod executor;
mod fuzz;
mod listing;
#[cfg(feature = "real-networks")]
mod measured;
mod random_programs;
mod samples;
mod simulator;
mod target;
