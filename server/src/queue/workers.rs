//! The register of workers.

use kiln_proto::v1::{Capabilities, RegisterRequest, Worker};
use kiln_proto::{Invalid, WorkerId};
use prost::Message;
use uuid::Uuid;

use super::Queue;
use crate::columns::{Time, decode, storable, timestamp};
use crate::{Caller, Error, Result};

/// A worker that the caller is entitled to speak for.
pub struct Registered {
    pub id: WorkerId,
    pub capabilities: Capabilities,
}

fn not_yours(id: WorkerId) -> Error {
    Error::Denied(format!(
        "worker id {id} is not this token's to use; choose a new id"
    ))
}

impl Queue {
    pub async fn register(&self, caller: Caller, request: RegisterRequest) -> Result<()> {
        let id: WorkerId = request.worker_id.parse()?;
        let mut offer = request
            .capabilities
            .ok_or_else(|| Invalid::missing("capabilities"))?;
        offer.validate()?;
        offer.queues.sort();
        offer.queues.dedup();
        let registered = sqlx::query(sql!("worker_register"))
            .bind(id.0)
            .bind(caller.token.0)
            .bind(storable(&format!("{:.255}", request.name)))
            .bind(offer.encode_to_vec())
            .bind(self.lease.as_secs_f64())
            .execute(&self.pool)
            .await?;
        if registered.rows_affected() == 0 {
            return Err(not_yours(id));
        }
        tracing::info!(worker = %id, name = request.name, "a worker joined");
        self.announce(false);
        Ok(())
    }

    pub async fn registered(&self, caller: Caller, id: WorkerId) -> Result<Registered> {
        let query = sqlx::query_as(sql!("worker_get")).bind(id.0);
        let row: Option<(Uuid, Vec<u8>)> = query.fetch_optional(&self.pool).await?;
        let (token, offer) = row.ok_or_else(|| Error::NotFound(format!("worker {id}")))?;
        if token != caller.token.0 {
            return Err(not_yours(id));
        }
        let capabilities = decode(&offer)?;
        Ok(Registered { id, capabilities })
    }

    pub async fn workers(&self) -> Result<Vec<Worker>> {
        let rows: Vec<(Uuid, String, Vec<u8>, Time, i64)> = sqlx::query_as(sql!("workers_list"))
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter()
            .map(|(id, name, offer, registered_at, busy_slots)| {
                Ok(Worker {
                    id: id.to_string(),
                    name,
                    capabilities: Some(decode(&offer)?),
                    busy_slots: busy_slots.try_into().unwrap_or(u32::MAX),
                    registered_at: Some(timestamp(registered_at)),
                })
            })
            .collect()
    }

    /// Each distinct offer among the connected workers.
    pub(super) async fn fleet(&self) -> Result<Vec<Capabilities>> {
        let offers: Vec<Vec<u8>> = sqlx::query_scalar(sql!("workers_offers"))
            .fetch_all(&self.pool)
            .await?;
        offers.iter().map(|offer| decode(offer)).collect()
    }
}
