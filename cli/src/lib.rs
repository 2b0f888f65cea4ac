//! The client commands. Each has its arguments and what it does with a [`kiln_client::Client`]; the
//! `kiln` binary decides where that client points.

pub mod audit;
mod benchmark;
pub mod blob;
mod command;
pub mod compare;
pub mod config_file;
pub mod corpus;
pub mod demo;
mod draft;
mod execute;
mod extra_keys;
pub mod follow;
#[cfg(test)]
mod fuzz;
pub mod gc;
pub mod get;
pub mod interrupts;
mod job_file;
mod job_text;
pub mod jobs;
pub mod json;
mod kinds;
mod limits;
pub mod local_result;
pub mod pim_files;
mod pim_options;
pub mod pools;
pub mod programs;
pub mod projects;
pub mod queues;
pub mod run;
mod scheduling;
pub mod subcommands;
pub mod submit;
mod summary;
pub mod terminal;
pub mod text;
pub mod values;
pub mod workers;
