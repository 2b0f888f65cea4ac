//! The crate as its callers see it.
#![cfg(test)]

mod arithmetic;
mod assembly;
mod bundle;
mod executor;
mod fuzz;
mod listing;
mod random_programs;
#[cfg(feature = "real-networks")]
mod real_networks;
mod samples;
mod simulator;
mod target;
