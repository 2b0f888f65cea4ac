//! Kiln's worker. It pulls jobs, runs each in a child process, and keeps nothing that matters
//! when it dies.
//!
//! `pull` claims jobs; `attempt` takes one from its inputs to its commit; `supervise` and `child`
//! are the two sides of the process boundary; `kinds` holds a `Runner` for each job kind.
//! `in_process` runs a job with the same runners, and no farm.

mod attempt;
mod benchmark;
mod cgroup;
pub mod child;
mod child_requests;
mod commit;
mod config;
pub mod confine;
mod context;
mod datasets;
mod disk;
mod error;
mod failures;
mod folders;
mod health;
pub mod in_process;
mod input_cache;
pub mod kinds;
mod leases;
mod link;
mod log_limit;
pub mod machine;
mod messages;
mod process_tree;
mod pull;
mod report;
mod resources;
mod result_files;
mod runner;
mod supervise;
mod toolchain;
pub mod tools;
mod work_size;

pub use config::Config;
pub use error::{Error, Result, Unavailable};
pub use health::Health;
pub use pull::{Shutdown, Worker};
pub use runner::engine_versions;
