//! Listing the named queues, and pausing them.

use std::collections::BTreeMap;

use kiln_proto::v1::QueueStatus;
use kiln_proto::validate_queue_name;

use super::Queue;
use crate::Result;
use crate::columns::{Time, timestamp};

impl Queue {
    pub async fn queues(&self) -> Result<Vec<QueueStatus>> {
        let query = sqlx::query_as(sql!("queues_list"));
        let rows: Vec<(String, Option<Time>, i64, i64, i64)> = query.fetch_all(&self.pool).await?;
        let offers = self.fleet().await?.into_iter();
        let served = offers
            .flat_map(|offer| offer.queues)
            .map(|name| QueueStatus {
                name,
                ..QueueStatus::default()
            });
        let in_use = rows
            .into_iter()
            .map(|(name, paused_at, waiting, queued, running)| QueueStatus {
                name,
                paused_at: paused_at.map(timestamp),
                waiting: waiting.cast_unsigned(),
                queued: queued.cast_unsigned(),
                running: running.cast_unsigned(),
            });
        let by_name: BTreeMap<_, _> = served
            .chain(in_use)
            .map(|queue| (queue.name.clone(), queue))
            .collect();
        Ok(by_name.into_values().collect())
    }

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
        Ok(())
    }
}
