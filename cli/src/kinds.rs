//! The job kinds. Each module has a kind's [`Command`](crate::command::Command).

mod gather;
mod gather_bench;
pub(crate) mod matrix;
mod model;
mod noop;
mod pair;
mod pipeline;
pub(crate) mod rollout;
mod sweep;
mod tool;
mod trace;
mod train;
mod tune;
