//! Pausing queues, and draining workers.

use kiln_proto::{WorkerId, validate_queue_name};

use super::Queue;
use crate::{Error, Result};

impl Queue {
    pub async fn set_paused(&self, name: &str, paused: bool) -> Result<()> {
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
        self.forget_census().await;
        Ok(())
    }

    pub async fn set_draining(&self, id: WorkerId, draining: bool) -> Result<()> {
        let query = sqlx::query(sql!("worker_drain")).bind(id.0).bind(draining);
        if query.execute(&self.pool).await?.rows_affected() == 0 {
            return Err(Error::NotFound(format!("worker {id}; see `kiln workers`")));
        }
        self.announce(!draining);
        Ok(())
    }
}
