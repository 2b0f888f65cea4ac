//! Taking a [`FleetStats`] snapshot. That reads the whole hot table, so the larger that is, the
//! longer one snapshot is reused.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kiln_proto::ProjectName;
use kiln_proto::v1::{Capabilities, JobRequest, JobState, Pool, QueueStatus, Requirements, Worker};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{Queue, Step, fit, with_timeout};
use crate::Result;
use crate::access::Scope;
use crate::columns::{Time, timestamp};
use crate::fleet_stats::FleetStats;

/// A count is used for this many times as long as it took, and so takes 5% of a core at most.
const REUSE_FACTOR: u32 = 20;
const READ_TIMEOUT: Duration = Duration::from_secs(8);

/// With the time until which it serves.
pub(crate) type LatestFleetStats = Mutex<Option<(Arc<Snapshot>, Instant)>>;

/// Live jobs that are alike.
#[derive(sqlx::FromRow)]
struct Group {
    #[sqlx(try_from = "String")]
    project: ProjectName,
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

/// Of the whole farm.
pub(crate) struct Snapshot {
    groups: Vec<Group>,
    paused: HashMap<String, Time>,
    /// The slots that are left to each project with a limit.
    room: HashMap<String, i64>,
    workers: Vec<Worker>,
    pools: Vec<Pool>,
    oldest_snapshot_seconds: f64,
}

impl Snapshot {
    /// How many are in each project and state, in parts.
    pub(super) fn jobs(&self) -> impl Iterator<Item = (&ProjectName, JobState, i64)> {
        (self.groups.iter()).map(|group| (&group.project, group.state(), group.jobs))
    }

    /// Those projects' jobs, and the workers and pools that serve them.
    pub(super) fn stats(&self, scope: &Scope) -> FleetStats {
        let serves = |offer: &Option<Capabilities>| offer.iter().any(|it| fit::serves(it, scope));
        let groups = Vec::from_iter(self.groups.iter().filter(|it| scope.has(&it.project)));
        let workers = Vec::from_iter(self.workers.iter().filter(|it| serves(&it.capabilities)));
        let mut pools = self.pools.clone();
        pools.retain(|pool| serves(&pool.capabilities));
        let backlog = groups.iter().copied().filter(|group| {
            group.state() == JobState::Queued && !self.paused.contains_key(&group.queue)
        });
        attribute_load(&mut pools, backlog, self.room.clone(), &workers);
        let usable_slots = |worker: &&Worker| match &worker.capabilities {
            Some(offer) if !worker.draining => u64::from(offer.slots),
            _ => u64::from(worker.busy_slots),
        };
        FleetStats {
            queues: queues(&groups, &self.paused, &workers),
            pools,
            workers: workers.len() as u32,
            drained_workers: workers.iter().filter(|it| it.draining).count() as u32,
            slots: workers.iter().map(usable_slots).sum(),
            busy_slots: workers.iter().map(|one| u64::from(one.busy_slots)).sum(),
            oldest_snapshot_seconds: self.oldest_snapshot_seconds,
        }
    }
}

impl Queue {
    pub(crate) async fn fleet_stats(&self, scope: &Scope) -> Result<FleetStats> {
        Ok(self.snapshot().await?.stats(scope))
    }

    pub(super) async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        with_timeout(READ_TIMEOUT, async {
            let mut latest = self.latest_fleet_stats.lock().await;
            let started = Instant::now();
            if let Some((snapshot, _)) = latest.as_ref().filter(|(_, until)| started < *until) {
                return Ok(snapshot.clone());
            }
            let snapshot = Arc::new(self.read_snapshot().await?);
            *latest = Some((snapshot.clone(), started + started.elapsed() * REUSE_FACTOR));
            Ok(snapshot)
        })
        .await
    }

    /// For a change that its maker expects to see at once.
    pub(super) async fn forget_fleet_stats(&self) {
        *self.latest_fleet_stats.lock().await = None;
    }

    async fn read_snapshot(&self) -> Result<Snapshot> {
        let groups = sqlx::query_as(sql!("fleet_stats"));
        let paused = sqlx::query_as(sql!("queues_paused"));
        let room = sqlx::query_as(sql!("projects_room"));
        let snapshot_age = sqlx::query_scalar(sql!("snapshot_age"));
        Ok(Snapshot {
            groups: groups.fetch_all(&self.pool).await?,
            paused: HashMap::from_iter(paused.fetch_all(&self.pool).await?),
            room: HashMap::from_iter(room.fetch_all(&self.pool).await?),
            workers: self.workers(&Scope::Farm).await?,
            pools: self.declared_pools(&Scope::Farm).await?,
            oldest_snapshot_seconds: snapshot_age.fetch_one(&self.pool).await?,
        })
    }

    /// The queues that are paused, have a live job or are served, counted just now.
    pub(crate) async fn queues(&self, scope: &Scope) -> Result<Vec<QueueStatus>> {
        Ok(self.read_snapshot().await?.stats(scope).queues)
    }
}

fn queues(
    groups: &[&Group],
    paused: &HashMap<String, Time>,
    workers: &[&Worker],
) -> Vec<QueueStatus> {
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
        match group.state() {
            JobState::Waiting => queue.waiting += jobs,
            JobState::Running => queue.running += jobs,
            _ => {
                queue.queued += jobs;
                queue.oldest_queued_seconds = queue.oldest_queued_seconds.max(group.oldest_seconds);
            }
        }
    }
    queues.into_values().collect()
}

/// Fills in each pool's load: its own workers' jobs, and the queued ones that no smaller pool fits.
/// It wants no worker for a job that its project has no room for.
fn attribute_load<'a>(
    pools: &mut [Pool],
    backlog: impl Iterator<Item = &'a Group>,
    mut room: HashMap<String, i64>,
    workers: &[&Worker],
) {
    let mut backlog: Vec<_> = backlog.map(|group| (group, group.request())).collect();
    for pool in pools {
        let offer = pool.capabilities.clone().unwrap_or_default();
        let share = |slots: u64, memory: u64| {
            (slots as f64 / f64::from(offer.slots)).max(memory as f64 / offer.memory_bytes as f64)
        };
        let (mut wanted, mut drained, mut draining) = (0.0, 0, 0);
        for worker in workers.iter().filter(|worker| worker.pool == pool.name) {
            pool.workers += 1;
            pool.busy_slots += u64::from(worker.busy_slots);
            match (worker.draining, worker.busy_slots) {
                (false, busy) => wanted += share(busy.into(), worker.busy_memory_bytes),
                (true, 0) => drained += 1,
                (true, _) => draining += 1,
            }
        }
        let fits = |(group, request): &mut (&Group, JobRequest)| {
            let step = Step::stored(&group.kind, group.needs.as_ref());
            fit::serves(&offer, &Scope::only(&group.project))
                && fit::shortfalls(&offer, step, request).is_empty()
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
            let mut startable = group.jobs;
            if let Some(left) = room.get_mut(group.project.as_str()) {
                startable = startable.min(*left / i64::from(group.slots));
                *left -= startable * i64::from(group.slots);
            }
            wanted += startable as f64 / on_one;
        }
        // A drained worker takes none of the work, but an autoscaler counts it among the pool's.
        let working = (wanted - 1e-9).ceil() as u64;
        pool.wanted_workers = working + draining + if working > 0 { drained } else { 0 };
    }
}

impl Group {
    fn state(&self) -> JobState {
        self.state.parse().unwrap_or_default()
    }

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
