//! The crate as its callers see it.
#![cfg(test)]

mod against_tract;
mod files;
mod fuzz;
mod invariants;
#[cfg(feature = "real-networks")]
mod real_networks;
mod refusals;
mod structure;
mod zoo;
