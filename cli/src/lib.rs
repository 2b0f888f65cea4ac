//! The client commands. Each has its arguments and what it does with a [`kiln_client::Client`]; the
//! `kiln` binary decides where that client points.

pub mod blob;
pub mod compare;
pub mod config_file;
pub mod corpus;
pub mod demo;
mod follow;
pub mod formats;
#[cfg(test)]
mod fuzz;
pub mod gather;
pub mod gc;
pub mod get;
pub mod interrupts;
mod job_file;
mod job_text;
pub mod jobs;
mod json;
mod limits;
pub mod matrix;
mod measured;
pub mod model;
mod pim_files;
pub mod pipeline;
mod pipeline_summary;
pub mod pools;
pub mod queues;
pub mod rollout;
pub mod run;
mod scheduling;
pub mod submit;
pub mod sweep;
pub mod terminal;
pub mod text;
pub mod tool;
pub mod trace;
pub mod tune;
pub mod values;
pub mod workers;
