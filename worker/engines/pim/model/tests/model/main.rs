//! The crate as its callers see it.
#![cfg(test)]

#[cfg(feature = "runtime")]
mod against_tract;
mod files;
mod invariants;
#[cfg(all(feature = "real-networks", feature = "runtime"))]
mod real_networks;
mod refusals;
mod structure;
mod zoo;
