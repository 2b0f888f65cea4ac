//! Gathers rows from `.npy` files that are larger than memory: `numpy.load(file)[index]`, without
//! loading the file.
//!
//! ```no_run
//! use kiln_gather::{Mode, Options, Pool};
//!
//! # async fn example() -> kiln_gather::Result<()> {
//! let pool = Pool::new(Options::default())?;
//! let table = pool.open("features.npy".as_ref(), Mode::Auto)?;
//! let rows = table.gather(&[7, -1, 7]).await?;
//! assert_eq!(rows.len(), 3 * table.row_bytes());
//! # Ok(()) }
//! ```
//!
//! A request starts in `table`. `page_cache` and `row_cache` copy the rows that they hold, `plan`
//! turns the rest into few reads, `pool` performs those, and `batch` puts their bytes in place.

mod batch;
pub mod bench;
mod error;
mod index;
mod layout;
mod memory;
mod npy;
mod page_cache;
mod plan;
mod pool;
mod row_cache;
mod rows;
mod save;
mod source;
mod table;

pub use error::{Error, Problem, Result};
pub use index::IndexFile;
pub use npy::NpyFile;
pub use pool::{Engine, Options, Pool};
pub use rows::{Gather, Rows, Stats};
pub use save::{GatherLimits, Selection};
pub use table::{Mode, Route, Table};

/// A digest of this crate's sources.
pub const VERSION: &str = env!("KILN_GATHER_VERSION");
