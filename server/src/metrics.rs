//! What `/metrics` serves. Counters are this coordinator's own; gauges describe the whole farm, and
//! are the same on every coordinator.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kiln_proto::v1::FailureClass;
use prometheus::core::Collector;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder,
    exponential_buckets,
};
use sqlx::PgPool;

use crate::fleet_stats::FleetStats;
use crate::{Database, Error, Result};

/// Users name the queues and pools, so only this many names become labels.
const MAX_NAMES: usize = 100;
/// No queue or pool can have this name.
const OTHER_NAMES: &str = "(other)";

pub(crate) struct Metrics {
    registry: Registry,
    names: Mutex<HashSet<String>>,
    pub submitted: IntCounter,
    pub leases_expired: IntCounter,
    ended: IntCounterVec,
    cache_hits: IntCounterVec,
    failures: IntCounterVec,
    waits: HistogramVec,
    runs: HistogramVec,
    requests: HistogramVec,
}

fn added<C: Collector + Clone + 'static>(to: &Registry, made: prometheus::Result<C>) -> Result<C> {
    let collector = made?;
    to.register(Box::new(collector.clone()))?;
    Ok(collector)
}

impl From<prometheus::Error> for Error {
    fn from(error: prometheus::Error) -> Self {
        Self::Internal(format!("a metric is faulty: {error}"))
    }
}

impl Metrics {
    pub(crate) fn new() -> Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str| added(&registry, IntCounter::new(name, help));
        let counters = |name: &str, help: &str, labels: &[&str]| {
            added(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let times = |name: &str, help: &str, label: &str| {
            // From 1 ms to 4.7 hours.
            let options =
                HistogramOpts::new(name, help).buckets(exponential_buckets(1e-3, 4.0, 13)?);
            added(&registry, HistogramVec::new(options, &[label]))
        };
        Ok(Self {
            submitted: counter("kiln_jobs_submitted_total", "Top-level jobs accepted.")?,
            leases_expired: counter("kiln_leases_expired_total", "Leases that ran out.")?,
            ended: counters(
                "kiln_jobs_ended_total",
                "Jobs that ended.",
                &["queue", "kind", "state"],
            )?,
            cache_hits: counters(
                "kiln_cache_hits_total",
                "Jobs that the cache answered.",
                &["kind"],
            )?,
            failures: counters(
                "kiln_attempts_failed_total",
                "Attempts that failed.",
                &["class"],
            )?,
            waits: times("kiln_job_wait_seconds", "From queued to running.", "queue")?,
            runs: times(
                "kiln_job_run_seconds",
                "The length of attempts that succeeded.",
                "kind",
            )?,
            requests: times(
                "kiln_request_seconds",
                "From a request to the start of its answer.",
                "route",
            )?,
            names: Mutex::default(),
            registry,
        })
    }

    fn bounded<'a>(&self, name: &'a str) -> &'a str {
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let known = names.contains(name) || names.len() < MAX_NAMES && names.insert(name.into());
        if known { name } else { OTHER_NAMES }
    }

    pub(crate) fn job_started(&self, queue: &str, waited: Duration) {
        let waits = self.waits.with_label_values(&[self.bounded(queue)]);
        waits.observe(waited.as_secs_f64());
    }

    pub(crate) fn jobs_ended(&self, queue: &str, kind: &str, state: &str, count: u64) {
        let labels = [self.bounded(queue), kind, state];
        self.ended.with_label_values(&labels).inc_by(count);
    }

    pub(crate) fn jobs_ran(&self, kind: &str, times: impl Iterator<Item = Duration>) {
        let runs = self.runs.with_label_values(&[kind]);
        times.for_each(|time| runs.observe(time.as_secs_f64()));
    }

    pub(crate) fn cache_hits(&self, kind: &str, count: u64) {
        self.cache_hits.with_label_values(&[kind]).inc_by(count);
    }

    pub(crate) fn attempt_failed(&self, class: FailureClass) {
        self.failures.with_label_values(&[class.to_string()]).inc();
    }

    /// `route` must be one of a fixed few.
    pub(crate) fn request_answered(&self, route: &str, time: Duration) {
        let requests = self.requests.with_label_values(&[route]);
        requests.observe(time.as_secs_f64());
    }

    /// In Prometheus's text format. Without the fleet's figures, the database is away, and the rest is still told.
    pub(crate) fn page(
        &self,
        fleet_stats: Option<&FleetStats>,
        database: &Database,
    ) -> Result<String> {
        let pools = database.working_pools().map(|pool| &pool.connections);
        let sum = |of: fn(&PgPool) -> f64| pools.into_iter().map(of).sum::<f64>();
        // Made anew, so that a queue which is gone leaves no stale series.
        let gauges = Gauges(Registry::new());
        let connections = gauges.add(
            "database_connections",
            "This coordinator's pool.",
            &["state"],
        )?;
        let idle = sum(|pool| pool.num_idle() as f64);
        let states = [
            ("idle", idle),
            ("busy", (sum(|pool| pool.size().into()) - idle).max(0.0)),
        ];
        for (state, count) in states {
            connections.with_label_values(&[state]).set(count);
        }
        let most = sum(|pool| pool.options().get_max_connections().into());
        gauges.one(
            "database_connections_limit",
            "The most that the pool opens.",
            most,
        )?;
        let up = f64::from(u8::from(fleet_stats.is_some()));
        gauges.one("database_up", "1 if the farm's gauges could be read.", up)?;
        if let Some(fleet_stats) = fleet_stats {
            self.describe_queues(fleet_stats, &gauges)?;
            self.describe_fleet(fleet_stats, &gauges)?;
        }
        let families = [self.registry.gather(), gauges.0.gather()].concat();
        Ok(TextEncoder::new().encode_to_string(&families)?)
    }

    fn describe_queues(&self, fleet_stats: &FleetStats, gauges: &Gauges) -> Result<()> {
        let depth = gauges.add(
            "queue_jobs",
            "Jobs that have not ended.",
            &["queue", "state"],
        )?;
        let age = gauges.add(
            "queue_oldest_seconds",
            "The longest wait of a queued job.",
            &["queue"],
        )?;
        let paused = gauges.add("queue_paused", "1 while the queue is paused.", &["queue"])?;
        for queue in &fleet_stats.queues {
            let name = self.bounded(&queue.name);
            let states = [
                ("waiting", queue.waiting),
                ("queued", queue.queued),
                ("running", queue.running),
            ];
            for (state, jobs) in states {
                depth.with_label_values(&[name, state]).add(jobs as f64);
            }
            raise(&age, name, queue.oldest_queued_seconds);
            raise(&paused, name, u8::from(queue.paused_at.is_some()).into());
        }
        let help = "The age of the oldest snapshot, which keeps dead rows from being removed.";
        gauges.one(
            "database_oldest_snapshot_seconds",
            help,
            fleet_stats.oldest_snapshot_seconds,
        )
    }

    fn describe_fleet(&self, fleet_stats: &FleetStats, gauges: &Gauges) -> Result<()> {
        gauges.one("workers", "Connected workers.", fleet_stats.workers.into())?;
        gauges.one(
            "slots",
            "Their slots, without the idle ones of drained workers.",
            fleet_stats.slots as f64,
        )?;
        gauges.one(
            "busy_slots",
            "Their slots that hold a job.",
            fleet_stats.busy_slots as f64,
        )?;
        let by_pool = |name, help| gauges.add(name, help, &["pool"]);
        let sums = [
            by_pool("pool_workers", "Its connected workers.")?,
            by_pool(
                "pool_queued_jobs",
                "Queued jobs for which it is the smallest pool that fits.",
            )?,
            by_pool(
                "pool_wanted_workers",
                "Workers that would run all its jobs at once.",
            )?,
        ];
        let age = by_pool("pool_oldest_seconds", "The longest wait of those jobs.")?;
        for pool in &fleet_stats.pools {
            let name = self.bounded(&pool.name);
            let counts = [pool.workers.into(), pool.queued_jobs, pool.wanted_workers];
            for (sum, count) in sums.iter().zip(counts) {
                sum.with_label_values(&[name]).add(count as f64);
            }
            raise(&age, name, pool.oldest_queued_seconds);
        }
        Ok(())
    }
}

struct Gauges(Registry);

impl Gauges {
    fn add(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        let options = Opts::new(name, help).namespace("kiln");
        added(&self.0, GaugeVec::new(options, labels))
    }

    fn one(&self, name: &str, help: &str, value: f64) -> Result<()> {
        let gauges = self.add(name, help, &[])?;
        gauges.with_label_values::<&str>(&[]).set(value);
        Ok(())
    }
}

/// Several names may share a label.
fn raise(gauges: &GaugeVec, label: &str, value: f64) {
    let gauge = gauges.with_label_values(&[label]);
    gauge.set(gauge.get().max(value));
}
