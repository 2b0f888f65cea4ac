//! Taking a [`FleetStats`] snapshot. That reads the whole hot table, so the larger that is, the
//! longer one snapshot is reused.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kiln_proto::v1::{JobRequest, JobState, Pool, QueueStatus, Requirements, Worker};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{Queue, fit, with_timeout};
use crate::Result;
use crate::columns::{Time, timestamp};
use crate::fleet_stats::FleetStats;

/// A count is used for this many times as long as it took, and so takes 5% of a core at most.
const REUSE_FACTOR: u32 = 20;
const READ_TIMEOUT: Duration = Duration::from_secs(8);

/// With the time until which it serves.
pub(crate) type LatestFleetStats = Mutex<Option<(Arc<FleetStats>, Instant)>>;

/// Live jobs that are alike.
#[derive(sqlx::FromRow)]
struct Group {
    state: String,
    queue: String,
    kind: String,
    slots: i32,
    memory_bytes: i64,
    needs: Option<Value>,
    exclusive: bool,
    jobs: i64,
    oldest_seconds: f64,
}

impl Queue {
    pub(crate) async fn fleet_stats(&self) -> Result<Arc<FleetStats>> {
        with_timeout(READ_TIMEOUT, async {
            let mut latest = self.latest_fleet_stats.lock().await;
            let started = Instant::now();
            if let Some((fleet_stats, _)) = latest.as_ref().filter(|(_, until)| started < *until) {
                return Ok(fleet_stats.clone());
            }
            let fleet_stats = Arc::new(self.read_fleet_stats().await?);
            *latest = Some((
                fleet_stats.clone(),
                started + started.elapsed() * REUSE_FACTOR,
            ));
            Ok(fleet_stats)
        })
        .await
    }

    /// For a change that its maker expects to see at once.
    pub(super) async fn forget_fleet_stats(&self) {
        *self.latest_fleet_stats.lock().await = None;
    }

    async fn read_fleet_stats(&self) -> Result<FleetStats> {
        let groups: Vec<Group> = sqlx::query_as(sql!("fleet_stats"))
            .fetch_all(&self.pool)
            .await?;
        let paused = sqlx::query_as(sql!("queues_paused"));
        let paused: HashMap<String, Time> = HashMap::from_iter(paused.fetch_all(&self.pool).await?);
        let (workers, mut pools) = (self.workers().await?, self.declared_pools().await?);
        let backlog = groups
            .iter()
            .filter(|group| group.state == "queued" && !paused.contains_key(&group.queue));
        attribute_load(&mut pools, backlog, &workers);
        let offers = workers.iter().flat_map(|worker| &worker.capabilities);
        let snapshot_age = sqlx::query_scalar(sql!("snapshot_age"));
        Ok(FleetStats {
            queues: queues(&groups, &paused, &workers)?,
            pools,
            workers: workers.len() as u32,
            slots: offers.map(|offer| u64::from(offer.slots)).sum(),
            busy_slots: workers.iter().map(|one| u64::from(one.busy_slots)).sum(),
            oldest_snapshot_seconds: snapshot_age.fetch_one(&self.pool).await?,
        })
    }

    /// The queues that are paused, have a live job or are served, counted just now.
    pub(crate) async fn queues(&self) -> Result<Vec<QueueStatus>> {
        Ok(self.read_fleet_stats().await?.queues)
    }
}

fn queues(
    groups: &[Group],
    paused: &HashMap<String, Time>,
    workers: &[Worker],
) -> Result<Vec<QueueStatus>> {
    let offers = workers.iter().flat_map(|worker| &worker.capabilities);
    let names = (offers.flat_map(|offer| &offer.queues))
        .chain(paused.keys())
        .chain(groups.iter().map(|group| &group.queue));
    let mut queues: BTreeMap<_, QueueStatus> = BTreeMap::new();
    for name in names {
        queues.entry(name).or_insert_with(|| QueueStatus {
            name: name.clone(),
            paused_at: paused.get(name).copied().map(timestamp),
            ..QueueStatus::default()
        });
    }
    for group in groups {
        let (queue, jobs) = (
            queues.entry(&group.queue).or_default(),
            group.jobs.cast_unsigned(),
        );
        match group.state.parse()? {
            JobState::Waiting => queue.waiting += jobs,
            JobState::Running => queue.running += jobs,
            _ => {
                queue.queued += jobs;
                queue.oldest_queued_seconds = queue.oldest_queued_seconds.max(group.oldest_seconds);
            }
        }
    }
    Ok(queues.into_values().collect())
}

/// Fills in each pool's load: its own workers' jobs, and the queued ones that no smaller pool fits.
fn attribute_load<'a>(
    pools: &mut [Pool],
    backlog: impl Iterator<Item = &'a Group>,
    workers: &[Worker],
) {
    let mut backlog: Vec<_> = backlog.map(|group| (group, group.request())).collect();
    for pool in pools {
        let offer = pool.capabilities.clone().unwrap_or_default();
        let share = |slots: u64, memory: u64| {
            (slots as f64 / f64::from(offer.slots)).max(memory as f64 / offer.memory_bytes as f64)
        };
        let mut wanted = 0.0;
        for worker in workers.iter().filter(|worker| worker.pool == pool.name) {
            pool.workers += 1;
            pool.busy_slots += u64::from(worker.busy_slots);
            wanted += share(worker.busy_slots.into(), worker.busy_memory_bytes);
        }
        let fits = |(group, request): &mut (&Group, JobRequest)| {
            fit::shortfalls(&offer, &group.kind, request).is_empty()
        };
        for (group, request) in backlog.extract_if(.., fits) {
            pool.queued_jobs += group.jobs.cast_unsigned();
            pool.oldest_queued_seconds = pool.oldest_queued_seconds.max(group.oldest_seconds);
            // A job cannot be split between workers.
            let on_one = match group.exclusive {
                true => 1.0,
                false => {
                    (1.0 / share(request.slots().into(), request.memory_bytes()) + 1e-9).floor()
                }
            };
            wanted += group.jobs as f64 / on_one;
        }
        pool.wanted_workers = (wanted - 1e-9).ceil() as u64;
    }
}

impl Group {
    fn request(&self) -> JobRequest {
        let requirements = Requirements {
            slots: self.slots.cast_unsigned(),
            memory_bytes: self.memory_bytes.cast_unsigned(),
            ..fit::needs_from_json(self.needs.as_ref())
        };
        JobRequest {
            queue: self.queue.clone(),
            requirements: Some(requirements),
            ..JobRequest::default()
        }
    }
}
