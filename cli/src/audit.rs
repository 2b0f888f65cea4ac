//! `kiln audit`: who did what to the farm.

use kiln_client::{Client, Result};
use kiln_proto::v1::{AuditAction, AuditEvent, ListAuditEventsRequest};
use serde_json::{Value, json};

use crate::json::or_null;
use crate::terminal::Output;
use crate::text;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only events of this kind, such as cancel_job or create_token
    #[arg(long)]
    action: Option<AuditAction>,
    /// Only those of this person, or of tokens with this name
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// The most events to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Args {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        let filter = ListAuditEventsRequest {
            action: self.action.unwrap_or_default().into(),
            actor: self.actor.unwrap_or_default(),
            ..ListAuditEventsRequest::default()
        };
        let events = client.audit_events(filter, self.limit).await?;
        let titles = ["TIME", "WHO", "ACTION", "ON", "PROJECT", "DETAIL"];
        output.print(
            || events.iter().map(object).collect(),
            || text::titled_table(titles, events.iter().map(row)),
        )
    }
}

fn object(event: &AuditEvent) -> Value {
    json!({
        "time": event.time.map(text::timestamp),
        "actor": event.actor,
        "actor_token_id": or_null(&event.actor_token_id),
        "action": event.action().to_string(),
        "target": event.target,
        "projects": event.projects,
        "detail": event.detail,
    })
}

fn row(event: &AuditEvent) -> [String; 6] {
    [
        text::moment(event.time),
        event.actor.clone(),
        event.action().to_string(),
        event.target.clone(),
        event.projects.join(","),
        event.detail.clone(),
    ]
}
