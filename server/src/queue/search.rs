//! Finding jobs: filters, search terms and pages, each through an index however long the history is.

use std::cmp::Reverse;

use kiln_proto::JobId;
use kiln_proto::v1::{Job, JobState, ListJobsRequest, ListJobsResponse};
use prost::Message;
use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

use super::Queue;
use super::read::JobRow;
use super::words::{self, Reading};
use crate::access::Scope;
use crate::columns::non_empty;
use crate::database::Purpose;
use crate::error::invalid_page_token;
use crate::{Caller, Result};

const DEFAULT_PAGE: usize = 50;
/// A result may list 200,000 files, and gRPC's clients take 4 MiB unless they are told otherwise.
const PAGE_BYTES: usize = 3 << 20;
/// So many matches are quick to read and to sort.
const FEW_MATCHES: usize = 5000;
/// How many pages' worth of matches a sample is meant to hold, and the history that it is sized for.
const SAMPLED_PAGES: f64 = 50.0;
const LONG_HISTORY: f64 = 1e6;

/// What a list's `state` stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    /// The top-level jobs in just that state.
    Exact,
    /// Those that the overview counts: children too, if they have not ended, and queued jobs among
    /// the waiting. A search also finds failed children, which the overview lists.
    AsCounted,
}

/// A page of the jobs that match one reading of a search.
struct Search<'a> {
    reading: &'a Reading,
    listing: Listing,
    scope: &'a Scope,
    parent: Option<Uuid>,
    before: Uuid,
    count: usize,
}

impl Queue {
    pub(crate) async fn list(
        &self,
        caller: &Caller,
        filter: ListJobsRequest,
    ) -> Result<ListJobsResponse> {
        self.list_as(Listing::Exact, caller, filter).await
    }

    pub(crate) async fn list_as(
        &self,
        listing: Listing,
        caller: &Caller,
        filter: ListJobsRequest,
    ) -> Result<ListJobsResponse> {
        filter.validate()?;
        let page = match filter.page_size {
            0 => DEFAULT_PAGE,
            size => size as usize,
        };
        let parse = |id| non_empty(id).map(str::parse::<JobId>).transpose();
        let parent = parse(&filter.parent_id)?;
        let before = parse(&filter.page_token).map_err(|_| invalid_page_token())?;
        if let Some(parent) = parent {
            self.require_job(caller, parent).await?;
        }
        let mut rows = Vec::new();
        for reading in &words::readings(&filter) {
            let search = Search {
                reading,
                listing,
                scope: &caller.scope,
                parent: parent.map(|id| id.0),
                before: before.map_or(Uuid::max(), |id| id.0),
                count: page + 1,
            };
            let mut snapshot = self.pool.begin(Purpose::Search).await?;
            rows.extend(search.failed_children(&mut snapshot).await?);
            rows.extend(search.newest(&mut snapshot).await?);
            snapshot.commit().await?;
        }
        rows.sort_unstable_by_key(|row| Reverse(row.id));
        rows.dedup_by_key(|row| row.id);
        first_page(rows.into_iter().map(JobRow::into_job), page)
    }
}

impl Search<'_> {
    fn state(&self) -> Option<JobState> {
        Some(self.reading.filter.state()).filter(|state| *state != JobState::Unspecified)
    }

    /// At least the newest `count`, in any order.
    async fn newest(&self, snapshot: &mut PgConnection) -> Result<Vec<JobRow>> {
        let (reading, filter) = (self.reading, &self.reading.filter);
        let has_history = self.state().is_none_or(JobState::has_ended);
        if !has_history || self.parent.is_some() || reading.id.is_some() {
            let oldest = reading.id.as_ref().map(|id| id.range[0]);
            return self.in_order(snapshot, has_history, oldest).await;
        }
        if filter.labels.is_empty() && reading.words.is_empty() {
            let mut rows = self.in_order(snapshot, false, None).await?;
            let history = sqlx::query_as(sql!("job_columns", "jobs_list_ended"))
                .bind(self.state().map(JobState::name))
                .bind(non_empty(&filter.kind))
                .bind(non_empty(&filter.queue))
                .bind(self.before)
                .bind(self.count as i64)
                .bind(self.scope.names());
            rows.extend(history.fetch_all(snapshot).await?);
            return Ok(rows);
        }
        // The planner cannot tell a common word from a rare one. A common one fills the page from
        // recent jobs, and a rare one is quick to find in its index.
        let query = sqlx::query_scalar(sql!("jobs_recent")).bind(self.before);
        let recent = query.fetch_optional(&mut *snapshot).await?;
        let mut rows = self.in_order(snapshot, true, recent).await?;
        if let Some(recent) = recent.filter(|_| rows.len() < self.count) {
            rows.extend(self.in_order(snapshot, false, None).await?);
            let ids = self.by_index(snapshot, recent).await?;
            use_bitmaps(snapshot, false, 0).await?;
            let query = sqlx::query_as(sql!("job_columns", "jobs_get_ended")).bind(ids);
            rows.extend(query.fetch_all(snapshot).await?);
        }
        Ok(rows)
    }

    async fn failed_children(&self, snapshot: &mut PgConnection) -> Result<Vec<JobRow>> {
        let (reading, filter) = (self.reading, &self.reading.filter);
        let has_terms = !filter.labels.is_empty() || !reading.words.is_empty();
        let is_search = has_terms && !filter.search.trim().is_empty();
        let has_them = self.listing == Listing::AsCounted
            && self.state().is_none_or(|state| state == JobState::Failed);
        // A list by parent or by id has them already.
        if !is_search || !has_them || self.parent.is_some() || reading.id.is_some() {
            return Ok(Vec::new());
        }
        let query = sqlx::query_as(sql!("job_columns", "jobs_failed_children"))
            .bind(non_empty(&filter.kind))
            .bind(non_empty(&filter.queue))
            .bind((!filter.labels.is_empty()).then_some(Json(&filter.labels)))
            .bind(reading.prefixes())
            .bind(self.scope.names())
            .bind(self.before)
            .bind(self.count as i64);
        Ok(query.fetch_all(snapshot).await?)
    }

    /// Walks back from the newest job, as far as `oldest`.
    async fn in_order(
        &self,
        snapshot: &mut PgConnection,
        with_ended: bool,
        oldest: Option<Uuid>,
    ) -> Result<Vec<JobRow>> {
        let (state, filter, id) = (self.state(), &self.reading.filter, self.reading.id.as_ref());
        let as_counted =
            self.listing == Listing::AsCounted && state.is_some_and(|it| !it.has_ended());
        let states = state.map(|state| match state {
            JobState::Waiting if as_counted => vec![state.name(), JobState::Queued.name()],
            _ => vec![state.name()],
        });
        let past_id = id.map(|id| Uuid::from_u128(id.range[1].as_u128().saturating_add(1)));
        let query = sqlx::query_as(sql!("job_columns", "jobs_list"))
            .bind(self.parent)
            .bind(states)
            .bind(non_empty(&filter.kind))
            .bind(non_empty(&filter.queue))
            .bind((!filter.labels.is_empty()).then_some(Json(&filter.labels)))
            .bind(past_id.map_or(self.before, |past| past.min(self.before)))
            .bind(self.count as i64)
            .bind(state.is_none_or(|state| !state.has_ended()))
            .bind(with_ended)
            .bind(self.reading.prefixes())
            .bind(oldest)
            .bind(self.scope.names())
            .bind(as_counted || id.is_some())
            .bind(id.and_then(|id| non_empty(&id.end)));
        Ok(query.fetch_all(snapshot).await?)
    }

    /// The newest ended jobs before `before`. The index gives its matches in no order, and reading
    /// many is slow. But a page's worth of a random sample of them tells how far back the page reaches.
    async fn by_index(&self, snapshot: &mut PgConnection, before: Uuid) -> Result<Vec<Uuid>> {
        let filter = &self.reading.filter;
        let matching = |oldest: Option<Uuid>, in_order: bool| {
            let count = if in_order { self.count } else { FEW_MATCHES };
            sqlx::query_scalar::<_, Uuid>(sql!("jobs_matching"))
                .bind(self.state().map(JobState::name))
                .bind(non_empty(&filter.kind))
                .bind(non_empty(&filter.queue))
                .bind((!filter.labels.is_empty()).then_some(Json(&filter.labels)))
                .bind(self.reading.prefixes())
                .bind(self.scope.names())
                .bind(oldest)
                .bind(before)
                .bind(count as i64)
                .bind(in_order)
        };
        let others = [
            self.state().is_some(),
            !filter.kind.is_empty(),
            !filter.queue.is_empty(),
        ];
        let keys = self.reading.words.len()
            + filter.labels.len()
            + others.iter().filter(|&&it| it).count();
        if keys > 1 {
            // Common words that seldom meet are slow to intersect, so that is done only once.
            use_bitmaps(snapshot, true, 0).await?;
            let mut ids = matching(None, false).fetch_all(&mut *snapshot).await?;
            if ids.len() < FEW_MATCHES {
                ids.sort_unstable();
                return Ok(ids.into_iter().rev().take(self.count).collect());
            }
        }
        // The index thins each key's matches by itself, so the more keys, the less each may be thinned.
        let share = SAMPLED_PAGES * self.count as f64 / LONG_HISTORY;
        use_bitmaps(
            snapshot,
            true,
            (LONG_HISTORY * share.powf(1.0 / keys as f64)) as i64,
        )
        .await?;
        let sample = matching(None, true).fetch_all(&mut *snapshot).await?;
        use_bitmaps(snapshot, true, 0).await?;
        let oldest = sample.get(self.count - 1).copied();
        Ok(matching(oldest, true).fetch_all(snapshot).await?)
    }
}

async fn use_bitmaps(snapshot: &mut PgConnection, only: bool, sample: i64) -> Result<()> {
    let query = sqlx::query(sql!("settings_for_bitmaps"))
        .bind(only)
        .bind(sample);
    Ok(query.execute(snapshot).await.map(drop)?)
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
