//! The gather engine, against files that NumPy wrote and on a kernel that really refuses things.
#![allow(clippy::unwrap_used)]

mod denial;
mod fuzz;
mod headers;
mod numbered;
mod numpy;
mod reading;
mod sharing;
