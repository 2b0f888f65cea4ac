//! The crate as its callers see it.
#![cfg(test)]

mod arithmetic;
mod assembly;
mod bundle;
mod faults;
mod listing;
mod samples;
mod target;
