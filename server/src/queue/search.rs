//! Finding jobs: filters, search terms and pages, each through an index however long the history is.

use std::cmp::Reverse;

use kiln_proto::JobId;
use kiln_proto::v1::{Job, JobRequest, JobState, ListJobsRequest, ListJobsResponse};
use prost::Message;
use sqlx::types::Json;
use uuid::Uuid;

use super::Queue;
use super::read::JobRow;
use crate::columns::non_empty;
use crate::database::Purpose;
use crate::error::invalid_page_token;
use crate::{Caller, Result};

const DEFAULT_PAGE: usize = 50;
/// A result may list 200,000 files, and gRPC's clients take 4 MiB unless they are told otherwise.
const PAGE_BYTES: usize = 3 << 20;

fn terms(text: &str) -> impl Iterator<Item = String> {
    let terms = text.split(|c: char| !c.is_alphanumeric());
    terms.filter(|term| !term.is_empty()).map(str::to_lowercase)
}

/// What a search can find the job by, if anything.
pub(crate) fn search_terms(request: &JobRequest) -> Option<Vec<String>> {
    let texts = [&request.name].into_iter().chain(request.labels.values());
    let all: Vec<_> = texts.flat_map(|text| terms(text)).collect();
    (!all.is_empty()).then_some(all)
}

/// A `tsquery` for all the terms as prefixes. They hold no character that would need escaping.
fn prefixes(search: &str) -> Option<String> {
    let prefixes: Vec<_> = terms(search).map(|term| format!("'{term}':*")).collect();
    (!prefixes.is_empty()).then(|| prefixes.join(" & "))
}

impl Queue {
    pub(crate) async fn list(
        &self,
        caller: &Caller,
        filter: ListJobsRequest,
    ) -> Result<ListJobsResponse> {
        filter.validate()?;
        let page = match filter.page_size {
            0 => DEFAULT_PAGE,
            size => size as usize,
        };
        let mut rows = match filter.search.trim().parse::<JobId>() {
            Ok(id) => {
                let query = sqlx::query_as(sql!("job_columns", "job_get")).bind(id.0);
                query.fetch_all(&self.pool).await?
            }
            Err(_) => self.newest(caller, &filter, page as i64 + 1).await?,
        };
        rows.retain(|row| caller.scope.has(&row.project));
        rows.sort_unstable_by_key(|row| Reverse(row.id));
        first_page(rows.into_iter().map(JobRow::into_job), page)
    }

    /// At least the newest `count` that match, in any order.
    async fn newest(
        &self,
        caller: &Caller,
        filter: &ListJobsRequest,
        count: i64,
    ) -> Result<Vec<JobRow>> {
        let parse = |id| non_empty(id).map(str::parse::<JobId>).transpose();
        let parent = parse(&filter.parent_id)?;
        let before = parse(&filter.page_token).map_err(|_| invalid_page_token())?;
        let before = before.map_or(Uuid::max(), |id| id.0);
        if let Some(parent) = parent {
            self.require_job(caller, parent).await?;
        }
        let state = Some(filter.state()).filter(|state| *state != JobState::Unspecified);
        let live = state.is_none_or(|state| !state.has_ended());
        let ended = state.is_none_or(JobState::has_ended);
        let state = state.map(|state| state.to_string());
        let (kind, queue) = (non_empty(&filter.kind), non_empty(&filter.queue));
        let labels = (!filter.labels.is_empty()).then_some(Json(&filter.labels));
        let prefixes = prefixes(&filter.search);
        let plain = parent.is_none() && labels.is_none() && prefixes.is_none();

        let mut snapshot = self.pool.begin(Purpose::Search).await?;
        let since = |oldest: Option<Uuid>| {
            sqlx::query_as(sql!("job_columns", "jobs_list"))
                .bind(parent.map(|id| id.0))
                .bind(&state)
                .bind(kind)
                .bind(queue)
                .bind(labels)
                .bind(before)
                .bind(count)
                .bind(live)
                .bind(ended && !plain)
                .bind(&prefixes)
                .bind(oldest)
                .bind(caller.scope.names())
        };
        // The planner cannot tell a common term from a rare one. A common one fills the page from
        // recent jobs, and a rare one is quick to find in its index.
        let mut recent = None;
        if ended && !plain && parent.is_none() {
            let query = sqlx::query_scalar(sql!("jobs_recent")).bind(before);
            recent = query.fetch_optional(&mut *snapshot).await?;
        }
        let mut rows = since(recent).fetch_all(&mut *snapshot).await?;
        if recent.is_some() && rows.len() < count as usize {
            let prefer = sqlx::raw_sql(sql!("prefer_bitmaps"));
            prefer.execute(&mut *snapshot).await?;
            rows = since(None).fetch_all(&mut *snapshot).await?;
        }
        if ended && plain {
            let history = sqlx::query_as(sql!("job_columns", "jobs_list_ended"))
                .bind(&state)
                .bind(kind)
                .bind(queue)
                .bind(before)
                .bind(count)
                .bind(caller.scope.names());
            rows.extend(history.fetch_all(&mut *snapshot).await?);
        }
        snapshot.commit().await?;
        Ok(rows)
    }
}

fn first_page(
    found: impl ExactSizeIterator<Item = Result<Job>>,
    most: usize,
) -> Result<ListJobsResponse> {
    let (mut jobs, mut bytes, count) = (Vec::new(), 0, found.len());
    for job in found.take(most) {
        let mut job = job?;
        let mut length = job.encoded_len();
        if length > PAGE_BYTES {
            job.result_omitted = job.result.take().is_some();
            length = job.encoded_len();
        }
        bytes += length;
        if bytes > PAGE_BYTES && !jobs.is_empty() {
            break;
        }
        jobs.push(job);
    }
    let last = jobs.last().filter(|_| jobs.len() < count);
    Ok(ListJobsResponse {
        next_page_token: last.map(|job| job.id.clone()).unwrap_or_default(),
        jobs,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_ends_at_its_count_or_its_size_and_says_if_more_follow() {
        let page = |bytes: usize, most| {
            let job = |number: u32| Job {
                id: number.to_string(),
                kind: "k".repeat(bytes),
                ..Job::default()
            };
            let page = first_page((1..5).map(job).map(Ok), most).unwrap();
            (page.jobs.len(), page.next_page_token)
        };
        assert_eq!(page(1, 3), (3, "3".into()));
        assert_eq!(page(1, 4), (4, String::new()));
        assert_eq!(page(PAGE_BYTES / 3, 4), (2, "2".into()));
    }
}
