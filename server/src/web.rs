//! What REST and the dashboard share: errors, queries and downloads.

pub mod download;
mod problem;
mod query;

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;

use crate::services::Services;
pub use problem::Problem;
pub use query::Query;

pub type Farm = State<Arc<Services>>;
pub type Routes = axum::Router<Arc<Services>>;
pub type HttpResult<T = Response> = Result<T, Problem>;
