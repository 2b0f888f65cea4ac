//! What REST and the dashboard share: errors, queries and downloads.

pub(crate) mod download;
mod problem;
mod query;

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;

use crate::services::Services;
pub(crate) use problem::Problem;
pub(crate) use query::Query;

pub(crate) type Farm = State<Arc<Services>>;
pub(crate) type Routes = axum::Router<Arc<Services>>;
pub(crate) type HttpResult<T = Response> = Result<T, Problem>;
