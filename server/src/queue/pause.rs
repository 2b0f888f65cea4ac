//! Pausing queues, and draining workers.

use kiln_proto::v1::AuditAction;
use kiln_proto::{WorkerId, validate_queue_name};

use super::Queue;
use crate::audit::Event;
use crate::columns::storable;
use crate::database::Purpose;
use crate::{Caller, Error, Result};

impl Queue {
    pub(crate) async fn set_paused(&self, caller: &Caller, name: &str, paused: bool) -> Result<()> {
        validate_queue_name(name)?;
        let (statement, action) = match paused {
            true => (sql!("queue_pause"), AuditAction::PauseQueue),
            false => (sql!("queue_resume"), AuditAction::ResumeQueue),
        };
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        let change = sqlx::query(statement).bind(name);
        if change.execute(&mut *transaction).await?.rows_affected() > 0 {
            let event = Event::new(action, name);
            event.record(caller.token(), &mut *transaction).await?;
        }
        transaction.commit().await?;
        self.announce(!paused);
        self.forget_fleet_stats().await;
        Ok(())
    }

    pub(crate) async fn set_draining(
        &self,
        caller: &Caller,
        id: WorkerId,
        draining: bool,
    ) -> Result<()> {
        let (statement, action) = match draining {
            true => (sql!("worker_drain"), AuditAction::DrainWorker),
            false => (sql!("worker_resume"), AuditAction::ResumeWorker),
        };
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        let query = sqlx::query_scalar::<_, String>(statement).bind(id.0);
        let name = query.fetch_optional(&mut *transaction).await?;
        let name =
            name.ok_or_else(|| Error::NotFound(format!("worker {id}; see `kiln workers`")))?;
        let event = Event::new(action, name).detail(id);
        event.record(caller.token(), &mut *transaction).await?;
        transaction.commit().await?;
        self.announce(!draining);
        Ok(())
    }

    pub(crate) async fn resume_workers_named(&self, caller: &Caller, name: &str) -> Result<()> {
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        let query = sqlx::query_scalar::<_, bool>(sql!("workers_resume_named"));
        if !query
            .bind(storable(name))
            .fetch_one(&mut *transaction)
            .await?
        {
            return Err(Error::NotFound(format!(
                "connected or drained worker named {name:.255}; see `kiln workers`"
            )));
        }
        let event = Event::new(AuditAction::ResumeWorker, name);
        event.record(caller.token(), &mut *transaction).await?;
        transaction.commit().await?;
        self.announce(true);
        Ok(())
    }
}
