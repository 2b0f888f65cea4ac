//! `kiln pools`: the worker pools, and their backlogs.

use bytesize::ByteSize;
use kiln_proto::v1::Pool;
use serde_json::{Value, json};

use crate::terminal::Output;
use crate::text;
use kiln_client::{Client, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the pools (the default)
    List,
    /// Forget a pool that will not come back
    Remove { pool: String },
}

impl Args {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        if let Some(Command::Remove { pool }) = self.command {
            client.remove_pool(&pool).await?;
        }
        let pools = client.pools().await?;
        let titles = [
            "POOL", "WORKERS", "WANTED", "QUEUED", "SLOTS", "MEMORY", "LABELS",
        ];
        output.print(
            || pools.iter().map(object).collect(),
            || text::titled_table(titles, pools.iter().map(row)),
        )
    }
}

fn object(pool: &Pool) -> Value {
    let offer = pool.capabilities.clone().unwrap_or_default();
    json!({
        "name": pool.name,
        "workers": pool.workers,
        "wanted_workers": pool.wanted_workers,
        "queued_jobs": pool.queued_jobs,
        "oldest_queued_seconds": pool.oldest_queued_seconds,
        "busy_slots": pool.busy_slots,
        "queues": offer.queues,
        "slots": offer.slots,
        "memory_bytes": offer.memory_bytes,
        "labels": offer.labels,
        "tools": offer.tools,
    })
}

fn row(pool: &Pool) -> [String; 7] {
    let offer = pool.capabilities.clone().unwrap_or_default();
    [
        pool.name.clone(),
        pool.workers.to_string(),
        pool.wanted_workers.to_string(),
        pool.queued_jobs.to_string(),
        offer.slots.to_string(),
        ByteSize(offer.memory_bytes).to_string(),
        text::pairs(&offer.labels),
    ]
}
