//! What the farm has done, minute by minute. It is counted in memory and written every few seconds,
//! so it costs a job no statement, and a coordinator that is killed loses its last counts.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kiln_proto::v1::{GetStatisticsRequest, GetStatisticsResponse, JobState, Period};
use kiln_proto::{ProjectName, time};
use sqlx::Postgres;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;

use super::Queue;
use crate::Result;
use crate::access::Scope;
use crate::columns::{Time, timestamp};
use crate::database::Purpose;
use crate::fleet_stats::FleetStats;

const DEFAULT_WINDOW: Duration = Duration::from_secs(60 * 60);
const MAX_PERIODS: u64 = 60;
/// Stored counts depend on these three. Bucket `n` starts at `SHORTEST_WAIT` x 2^(n / 2).
const SHORTEST_WAIT: f64 = 1e-3;
const BUCKETS_PER_DOUBLING: f64 = 2.0;
const LAST_BUCKET: usize = 63;

#[derive(Clone, Default, sqlx::FromRow)]
pub(crate) struct Counts {
    succeeded: i64,
    failed: i64,
    cancelled: i64,
    #[sqlx(skip)]
    waits: Vec<i64>,
    samples: i64,
    queued: i64,
    running: i64,
    busy_slots: i64,
    slots: i64,
}

#[derive(sqlx::FromRow)]
struct PeriodRow {
    /// Any in the period.
    minute: Time,
    #[sqlx(flatten)]
    counts: Counts,
    /// Of each minute's waits.
    histograms: Vec<Vec<u8>>,
}

impl PeriodRow {
    fn into_counts(self) -> (Time, Counts) {
        let mut waits = vec![0; LAST_BUCKET + 1];
        for histogram in &self.histograms {
            for (sum, [_, _, _, _, count @ ..]) in
                waits.iter_mut().zip(histogram.as_chunks::<12>().0)
            {
                *sum += i64::from_be_bytes(*count);
            }
        }
        (
            self.minute,
            Counts {
                waits,
                ..self.counts
            },
        )
    }
}

/// What has not been written yet.
#[derive(Default)]
pub(crate) struct Activity(Mutex<ProjectCounts>);

#[derive(Default)]
pub(crate) struct ProjectCounts(BTreeMap<ProjectName, Counts>);

impl ProjectCounts {
    pub(crate) fn of(&mut self, project: &ProjectName) -> &mut Counts {
        self.0.entry(project.clone()).or_default()
    }

    fn sum(&self, scope: &Scope) -> Counts {
        let mut sum = Counts::default();
        for (_, counts) in self.0.iter().filter(|(project, _)| scope.has(project)) {
            sum.add(counts);
        }
        sum
    }
}

impl Activity {
    pub(crate) fn counts(&self) -> MutexGuard<'_, ProjectCounts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Counts {
    pub(crate) fn job_started(&mut self, waited: Duration) {
        let doublings = (waited.as_secs_f64() / SHORTEST_WAIT).log2();
        let bucket = LAST_BUCKET.min((doublings * BUCKETS_PER_DOUBLING) as usize);
        self.waits.resize(self.waits.len().max(bucket + 1), 0);
        self.waits[bucket] += 1;
    }

    pub(crate) fn jobs_ended(&mut self, state: JobState, count: u64) {
        *match state {
            JobState::Succeeded => &mut self.succeeded,
            JobState::Failed => &mut self.failed,
            _ => &mut self.cancelled,
        } += count.cast_signed();
    }

    fn add(&mut self, more: &Self) {
        self.succeeded += more.succeeded;
        self.failed += more.failed;
        self.cancelled += more.cancelled;
        self.waits.resize(self.waits.len().max(more.waits.len()), 0);
        let pairs = self.waits.iter_mut().zip(&more.waits);
        pairs.for_each(|(count, more)| *count += more);
        self.samples += more.samples;
        self.queued += more.queued;
        self.running += more.running;
        self.busy_slots += more.busy_slots;
        self.slots += more.slots;
    }

    /// A statement that takes these counts as its first six parameters.
    fn add_with<'a>(&'a self, statement: &'static str) -> Query<'a, Postgres, PgArguments> {
        sqlx::query(statement)
            .bind(self.succeeded)
            .bind(self.failed)
            .bind(self.cancelled)
            .bind(&self.waits)
            .bind(self.queued)
            .bind(self.running)
    }

    /// The middle of the bucket that this share of the waits falls in or below.
    fn wait_quantile(&self, share: f64) -> Option<f64> {
        let wanted = (share * self.waits.iter().sum::<i64>() as f64).max(1.0);
        let mut passed = 0;
        let bucket = self.waits.iter().position(|count| {
            passed += count;
            passed as f64 >= wanted
        })?;
        Some(SHORTEST_WAIT * ((bucket as f64 + 0.5) / BUCKETS_PER_DOUBLING).exp2())
    }

    fn period(&self, start: Time, length: Duration) -> Period {
        let ratio = |sum: i64, of: i64| (of > 0).then(|| sum as f64 / of as f64);
        Period {
            start: Some(timestamp(start)),
            length: Some(time::to_wire(length)),
            succeeded: self.succeeded.cast_unsigned(),
            failed: self.failed.cast_unsigned(),
            cancelled: self.cancelled.cast_unsigned(),
            wait_p50_seconds: self.wait_quantile(0.5),
            wait_p95_seconds: self.wait_quantile(0.95),
            queued: ratio(self.queued, self.samples),
            running: ratio(self.running, self.samples),
            utilisation: ratio(self.busy_slots, self.slots),
        }
    }
}

impl Queue {
    /// Writes the counts so far, with one more sample of the farm.
    pub(crate) async fn record_activity(&self) -> Result<()> {
        let snapshot = self.snapshot().await?;
        let counted = std::mem::take(&mut *self.activity.counts());
        let mut sampled = ProjectCounts(counted.0.clone());
        for (project, state, jobs) in snapshot.jobs() {
            match state {
                JobState::Queued => sampled.of(project).queued += jobs,
                JobState::Running => sampled.of(project).running += jobs,
                _ => {}
            }
        }
        let written = self
            .write_activity(&sampled, &snapshot.stats(&Scope::Farm))
            .await;
        written.inspect_err(|_| {
            let mut counts = self.activity.counts();
            (counted.0.iter()).for_each(|(project, own)| counts.of(project).add(own));
        })
    }

    async fn write_activity(&self, counts: &ProjectCounts, fleet: &FleetStats) -> Result<()> {
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        (counts.sum(&Scope::Farm).add_with(sql!("activity_add")))
            .bind(1_i64)
            .bind(fleet.busy_slots.cast_signed())
            .bind(fleet.slots.cast_signed())
            .execute(&mut *transaction)
            .await?;
        for (project, counts) in &counts.0 {
            let add = counts.add_with(sql!("project_activity_add"));
            add.bind(project.as_str())
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    pub(crate) async fn statistics(
        &self,
        scope: &Scope,
        request: GetStatisticsRequest,
    ) -> Result<GetStatisticsResponse> {
        request.validate()?;
        let window = Some(time::from_wire(request.window)).filter(|window| !window.is_zero());
        let minutes = window
            .unwrap_or(DEFAULT_WINDOW)
            .as_secs()
            .div_ceil(60)
            .max(1);
        let step = 60 * minutes.div_ceil(MAX_PERIODS);
        let count = (60 * minutes).div_ceil(step);

        let now: Time = sqlx::query_scalar(sql!("now"))
            .fetch_one(&self.pool)
            .await?;
        let number = |time: Time| time.timestamp().cast_unsigned() / step;
        let first = number(now) + 1 - count;
        let start = |number| Time::UNIX_EPOCH + Duration::from_secs(number * step);
        let query = sqlx::query_as(sql!("activity_read"))
            .bind(start(first))
            .bind(scope.names())
            .bind(step as f64);
        let stored = query.fetch_all(&self.pool).await?;
        let unwritten = (now, self.activity.counts().sum(scope));

        let (mut per_period, mut total) =
            (vec![Counts::default(); count as usize], Counts::default());
        for (minute, counts) in stored
            .into_iter()
            .map(PeriodRow::into_counts)
            .chain([unwritten])
        {
            per_period[(number(minute.min(now)) - first) as usize].add(&counts);
            total.add(&counts);
        }
        let length = Duration::from_secs(step);
        let periods = (first..).zip(&per_period);
        let periods = periods.map(|(number, counts)| counts.period(start(number), length));
        let fleet_stats = self.fleet_stats(scope).await?;
        Ok(GetStatisticsResponse {
            queues: fleet_stats.queues,
            workers: fleet_stats.workers,
            drained_workers: fleet_stats.drained_workers,
            slots: fleet_stats.slots,
            busy_slots: fleet_stats.busy_slots,
            periods: periods.collect(),
            total: Some(total.period(start(first), length * count as u32)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_of_merged_counts_are_within_a_fifth() {
        let mut halves = [Counts::default(), Counts::default()];
        assert_eq!(halves[0].wait_quantile(0.5), None);
        for n in 1..=1000 {
            halves[usize::from(n > 100)].job_started(Duration::from_millis(n * 7));
        }
        let [mut counts, rest] = halves;
        counts.add(&rest);
        counts.job_started(Duration::ZERO);
        counts.job_started(Duration::MAX);
        for (share, exact) in [(0.05, 0.35), (0.5, 3.5), (0.95, 6.65)] {
            let ratio = counts.wait_quantile(share).unwrap() / exact;
            assert!((0.8..1.2).contains(&ratio), "{share}: {ratio}");
        }
    }
}
