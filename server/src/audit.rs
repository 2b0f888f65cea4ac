//! The audit log. An event is written in its action's transaction, so there is never one without the
//! other.

use kiln_proto::v1::{AuditAction, AuditEvent, ListAuditEventsRequest, ListAuditEventsResponse};
use kiln_proto::{ProjectName, TokenId};
use sqlx::PgExecutor;
use uuid::Uuid;

use crate::Result;
use crate::access::Scope;
use crate::columns::{Time, non_empty, storable, timestamp};
use crate::database::{Pool, Purpose};
use crate::error::invalid_page_token;

const DEFAULT_PAGE: usize = 50;

pub(crate) struct Event<'a> {
    action: AuditAction,
    target: String,
    projects: Vec<&'a str>,
    detail: String,
}

impl<'a> Event<'a> {
    pub(crate) fn new(action: AuditAction, target: impl ToString) -> Self {
        Self {
            action,
            target: target.to_string(),
            projects: Vec::new(),
            detail: String::new(),
        }
    }

    /// Without this, only the farm's admins see it.
    pub(crate) fn within(self, projects: impl IntoIterator<Item = &'a ProjectName>) -> Self {
        let projects = projects.into_iter().map(ProjectName::as_str).collect();
        Self { projects, ..self }
    }

    pub(crate) fn detail(self, detail: impl ToString) -> Self {
        let detail = detail.to_string();
        Self { detail, ..self }
    }

    pub(crate) async fn record(self, by: TokenId, transaction: impl PgExecutor<'_>) -> Result<()> {
        sqlx::query(sql!("audit_add"))
            .bind(Uuid::now_v7())
            .bind(Some(by.0).filter(|id| !id.is_nil()))
            .bind(self.action.to_string())
            .bind(storable(&self.target))
            .bind(self.projects)
            .bind(storable(&self.detail))
            .execute(transaction)
            .await?;
        Ok(())
    }
}

#[derive(sqlx::FromRow)]
struct Row {
    id: Uuid,
    happened_at: Time,
    token_id: Option<Uuid>,
    actor: String,
    action: String,
    target: String,
    projects: Vec<String>,
    detail: String,
}

impl From<Row> for AuditEvent {
    fn from(row: Row) -> Self {
        Self {
            time: Some(timestamp(row.happened_at)),
            actor: row.actor,
            actor_token_id: row.token_id.map(|id| id.to_string()).unwrap_or_default(),
            // A later version may have recorded it.
            action: row.action.parse::<AuditAction>().unwrap_or_default().into(),
            target: row.target,
            projects: row.projects,
            detail: row.detail,
        }
    }
}

/// A page's token is the id of the last event of the page before.
pub(crate) async fn read(
    pool: &Pool,
    scope: &Scope,
    filter: &ListAuditEventsRequest,
) -> Result<ListAuditEventsResponse> {
    filter.validate()?;
    let page = match filter.page_size {
        0 => DEFAULT_PAGE,
        size => size as usize,
    };
    let before = non_empty(&filter.page_token).map_or(Ok(Uuid::max()), str::parse);
    let action = Some(filter.action()).filter(|action| *action != AuditAction::Unspecified);
    let query = sqlx::query_as(sql!("audit_read"))
        .bind(before.map_err(|_| invalid_page_token())?)
        .bind(page as i64 + 1)
        .bind(scope.names())
        .bind(action.map(|action| action.to_string()))
        .bind(non_empty(&filter.actor));
    let mut snapshot = pool.begin(Purpose::Search).await?;
    let rows: Vec<Row> = query.fetch_all(&mut *snapshot).await?;
    snapshot.commit().await?;
    let last = (rows.len() > page).then(|| rows[page - 1].id.to_string());
    Ok(ListAuditEventsResponse {
        events: rows.into_iter().take(page).map(Into::into).collect(),
        next_page_token: last.unwrap_or_default(),
    })
}
