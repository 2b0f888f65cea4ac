//! Pausing queues, and draining workers.

use kiln_proto::{WorkerId, validate_queue_name};

use super::Queue;
use crate::columns::storable;
use crate::{Error, Result};

impl Queue {
    pub(crate) async fn set_paused(&self, name: &str, paused: bool) -> Result<()> {
        validate_queue_name(name)?;
        let statement = match paused {
            true => sql!("queue_pause"),
            false => sql!("queue_resume"),
        };
        sqlx::query(statement)
            .bind(name)
            .execute(&self.pool)
            .await?;
        self.announce(!paused);
        self.forget_fleet_stats().await;
        Ok(())
    }

    pub(crate) async fn set_draining(&self, id: WorkerId, draining: bool) -> Result<()> {
        let statement = match draining {
            true => sql!("worker_drain"),
            false => sql!("worker_resume"),
        };
        let query = sqlx::query_scalar::<_, bool>(statement).bind(id.0);
        if !query.fetch_one(&self.pool).await? {
            return Err(Error::NotFound(format!("worker {id}; see `kiln workers`")));
        }
        self.announce(!draining);
        Ok(())
    }

    pub(crate) async fn resume_workers_named(&self, name: &str) -> Result<()> {
        let query = sqlx::query_scalar::<_, bool>(sql!("workers_resume_named"));
        if !query.bind(storable(name)).fetch_one(&self.pool).await? {
            return Err(Error::NotFound(format!(
                "connected or drained worker named {name:.255}; see `kiln workers`"
            )));
        }
        self.announce(true);
        Ok(())
    }
}
