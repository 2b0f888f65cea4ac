//! The farm's projects and their limits.

use std::collections::HashSet;
use std::sync::{Arc, PoisonError, RwLock};

use kiln_proto::v1::{AuditAction, Project, ProjectLimits};
use kiln_proto::{ProjectName, TokenId};
use sqlx::PgConnection;

use crate::access::Scope;
use crate::audit::Event;
use crate::database::{Pool, Purpose};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Projects {
    pool: Pool,
    /// None is ever removed, so one that has been seen need not be looked up again.
    seen: Arc<RwLock<HashSet<ProjectName>>>,
}

#[derive(sqlx::FromRow)]
struct Row {
    name: String,
    max_running_slots: Option<i64>,
    max_queued_jobs: Option<i64>,
    running_slots: i64,
    queued_jobs: i64,
}

impl From<Row> for Project {
    fn from(row: Row) -> Self {
        let limit = |limit: Option<i64>| limit.map(|limit| limit.try_into().unwrap_or(u32::MAX));
        Self {
            name: row.name,
            limits: Some(ProjectLimits {
                max_running_slots: limit(row.max_running_slots),
                max_queued_jobs: limit(row.max_queued_jobs),
            }),
            running_slots: row.running_slots.cast_unsigned(),
            queued_jobs: row.queued_jobs.cast_unsigned(),
        }
    }
}

/// Not `NotFound`, which a worker would take to be about itself, and a client about its job.
fn no_such_project(name: &ProjectName) -> Error {
    Error::Precondition(format!(
        "there is no project {name}; see `kiln projects`, or have an admin run `kiln projects create {name}`"
    ))
}

/// Creates the project unless it exists, as part of the caller's transaction.
pub(crate) async fn ensure(
    transaction: &mut PgConnection,
    name: &ProjectName,
    by: TokenId,
) -> Result<()> {
    let query = sqlx::query_scalar(sql!("project_create")).bind(name.as_str());
    match query.fetch_optional(&mut *transaction).await? {
        None => Ok(()),
        Some(true) => Err(Error::Precondition(
            "a coordinator of Kiln 0.1.0 has served this farm in the last 10 seconds, and would not \
             keep projects apart; replace all of them first"
                .into(),
        )),
        Some(false) => {
            let event = Event::new(AuditAction::CreateProject, name).within([name]);
            event.record(by, transaction).await
        }
    }
}

impl Projects {
    pub(crate) fn new(pool: Pool) -> Self {
        let seen = Arc::default();
        Self { pool, seen }
    }

    pub(crate) async fn require(&self, name: &ProjectName) -> Result<()> {
        if (self.seen.read().unwrap_or_else(PoisonError::into_inner)).contains(name) {
            return Ok(());
        }
        let names = self.names(&Scope::Farm).await?;
        let mut seen = self.seen.write().unwrap_or_else(PoisonError::into_inner);
        seen.extend(names);
        (seen.contains(name).then_some(())).ok_or_else(|| no_such_project(name))
    }

    pub(crate) async fn names(&self, scope: &Scope) -> Result<Vec<ProjectName>> {
        if let Scope::Projects(names) = scope {
            return Ok(names.clone());
        }
        let query = sqlx::query_scalar::<_, String>(sql!("project_names"));
        let names = query.fetch_all(&self.pool).await?.into_iter();
        names.map(|name| Ok(name.try_into()?)).collect()
    }

    pub(crate) async fn list(&self, scope: &Scope) -> Result<Vec<Project>> {
        let query = sqlx::query_as::<_, Row>(sql!("projects_list")).bind(scope.names());
        let rows = query.fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(Into::into).collect())
    }

    pub(crate) async fn create(&self, name: &ProjectName, by: TokenId) -> Result<()> {
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        ensure(&mut transaction, name, by).await?;
        Ok(transaction.commit().await?)
    }

    /// Workers that wait find out at their next poll.
    pub(crate) async fn set_limits(
        &self,
        name: &ProjectName,
        limits: ProjectLimits,
        by: TokenId,
    ) -> Result<()> {
        self.require(name).await?;
        let both = [limits.max_running_slots, limits.max_queued_jobs];
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        sqlx::query(sql!("project_limit"))
            .bind(name.as_str())
            .bind(both[0].map(i64::from))
            .bind(both[1].map(i64::from))
            .execute(&mut *transaction)
            .await?;
        let [slots, jobs] = both.map(|limit| limit.map_or("any".into(), |most| most.to_string()));
        let event = Event::new(AuditAction::LimitProject, name).within([name]);
        let event = event.detail(format!("running slots: {slots}; queued jobs: {jobs}"));
        event.record(by, &mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}
