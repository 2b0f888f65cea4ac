//! The registry of workers.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kiln_proto::v1::{Capabilities, RegisterRequest, Worker};
use kiln_proto::{Digest, TokenId, WorkerId};
use prost::Message;
use uuid::Uuid;

use super::pools::checked_offer;
use super::{Queue, fit};
use crate::access::Scope;
use crate::columns::{Time, decode, non_empty, storable, timestamp};
use crate::{Caller, Error, Result};

/// Far less than the hour after which the database forgets a silent worker.
const REMEMBERED_FOR: Duration = Duration::from_secs(10 * 60);

/// A worker that the caller is entitled to speak for.
pub(crate) struct RegisteredWorker {
    pub id: WorkerId,
    pub name: String,
    pub capabilities: Capabilities,
    /// Equal for workers with equal capabilities.
    pub offer_digest: Digest,
    /// Whether its last claim met a job that it is to reserve capacity for.
    pub reserves_capacity: AtomicBool,
    token: TokenId,
    read_at: Instant,
}

/// The workers that have called lately, which saves a query on each call.
#[derive(Default)]
pub(crate) struct KnownWorkers(Mutex<HashMap<WorkerId, Arc<RegisteredWorker>>>);

impl KnownWorkers {
    pub(crate) fn forget_old(&self) {
        self.all()
            .retain(|_, worker| worker.read_at.elapsed() < REMEMBERED_FOR);
    }

    fn all(&self) -> MutexGuard<'_, HashMap<WorkerId, Arc<RegisteredWorker>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(sqlx::FromRow)]
struct WorkerRow {
    id: Uuid,
    name: String,
    capabilities: Vec<u8>,
    registered_at: Time,
    pool: Option<String>,
    draining: bool,
    busy_slots: i64,
    busy_memory: i64,
    runs_exclusive_job: bool,
}

fn owned_by_another_token(id: WorkerId) -> Error {
    Error::Denied(format!(
        "worker id {id} is not this token's to use; choose a new id"
    ))
}

impl Queue {
    pub(crate) async fn register(&self, caller: &Caller, request: RegisterRequest) -> Result<()> {
        let id: WorkerId = request.worker_id.parse()?;
        let offer = checked_offer(&caller.scope, request.capabilities)?;
        let pool = non_empty(&request.pool);
        if let Some(pool) = pool {
            self.declare_pool(caller, pool, Some(offer.clone())).await?;
        }
        let registered = sqlx::query(sql!("worker_register"))
            .bind(id.0)
            .bind(caller.token().0)
            .bind(storable(&format!("{:.255}", request.name)))
            .bind(offer.encode_to_vec())
            .bind(self.lease.as_secs_f64())
            .bind(pool)
            .execute(&self.pool)
            .await?;
        if registered.rows_affected() == 0 {
            return Err(owned_by_another_token(id));
        }
        self.known.all().remove(&id);
        tracing::info!(worker = %id, name = request.name, "a worker joined");
        self.announce(false);
        Ok(())
    }

    pub(crate) async fn registered(
        &self,
        caller: &Caller,
        id: WorkerId,
    ) -> Result<Arc<RegisteredWorker>> {
        let known = self.known.all().get(&id).cloned();
        let worker = match known {
            Some(worker) => worker,
            None => self.read_worker(id).await?,
        };
        if worker.token != caller.token() {
            return Err(owned_by_another_token(id));
        }
        Ok(worker)
    }

    async fn read_worker(&self, id: WorkerId) -> Result<Arc<RegisteredWorker>> {
        let query = sqlx::query_as(sql!("worker_get")).bind(id.0);
        let row: Option<(Uuid, String, Vec<u8>)> = query.fetch_optional(&self.pool).await?;
        let (token, name, offer) = row.ok_or_else(|| Error::NotFound(format!("worker {id}")))?;
        let worker = Arc::new(RegisteredWorker {
            id,
            name,
            capabilities: decode(&offer)?,
            offer_digest: Digest::of(&offer),
            reserves_capacity: AtomicBool::new(false),
            token: TokenId(token),
            read_at: Instant::now(),
        });
        self.known.all().insert(id, worker.clone());
        Ok(worker)
    }

    /// Those that serve any of these projects.
    pub(crate) async fn workers(&self, scope: &Scope) -> Result<Vec<Worker>> {
        let rows = sqlx::query_as(sql!("workers_list"));
        let worker = |row: WorkerRow| {
            let offer: Capabilities = decode(&row.capabilities)?;
            let busy_slots = match row.runs_exclusive_job {
                true => offer.slots,
                false => row.busy_slots.try_into().unwrap_or(u32::MAX),
            };
            Ok(Worker {
                id: row.id.to_string(),
                name: row.name,
                capabilities: Some(offer),
                busy_slots,
                busy_memory_bytes: row.busy_memory.cast_unsigned(),
                registered_at: Some(timestamp(row.registered_at)),
                pool: row.pool.unwrap_or_default(),
                draining: row.draining,
            })
        };
        let workers = rows.fetch_all(&self.pool).await?.into_iter().map(worker);
        let mut workers: Vec<_> = workers.collect::<Result<_>>()?;
        workers.retain(|worker| worker.capabilities.iter().any(|it| fit::serves(it, scope)));
        Ok(workers)
    }

    /// Each distinct offer among the connected workers that take these projects' jobs.
    pub(super) async fn offers(&self, scope: &Scope) -> Result<Vec<Capabilities>> {
        self.offers_among(scope, false).await
    }

    /// The same, among either the workers that are drained or the others.
    pub(super) async fn offers_among(
        &self,
        scope: &Scope,
        drained: bool,
    ) -> Result<Vec<Capabilities>> {
        let offers: Vec<Vec<u8>> = sqlx::query_scalar(sql!("workers_offers"))
            .bind(drained)
            .fetch_all(&self.pool)
            .await?;
        let offers = offers.iter().map(|offer| decode(offer));
        let mut offers: Vec<_> = offers.collect::<Result<_>>()?;
        offers.retain(|offer| fit::serves(offer, scope));
        Ok(offers)
    }
}
