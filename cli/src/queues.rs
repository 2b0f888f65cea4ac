//! `kiln queues`: the named queues, and pausing them.

use kiln_proto::v1::QueueStatus;
use serde_json::{Value, json};

use crate::terminal::{Output, note};
use crate::text;
use kiln_client::{Client, Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the queues that are in use (the default)
    List,
    /// Start no more jobs from a queue; those that are running go on
    Pause { queue: String },
    /// Start jobs from a paused queue again
    Resume { queue: String },
}

impl Args {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        match self.command.unwrap_or(Command::List) {
            Command::List => {}
            Command::Pause { queue } => set_paused(client, &queue, true).await?,
            Command::Resume { queue } => set_paused(client, &queue, false).await?,
        }
        let queues = client.queues().await?;
        let titles = ["QUEUE", "WAITING", "QUEUED", "RUNNING", "PAUSED"];
        output.print(
            || queues.iter().map(object).collect(),
            || text::titled_table(titles, queues.iter().map(row)),
        )
    }
}

/// A queue may be paused before anything uses it.
async fn set_paused(client: &Client, name: &str, paused: bool) -> Result<()> {
    let in_use = client.queues().await?;
    let unknown = !in_use.iter().any(|queue| queue.name == name);
    let held = in_use.iter().filter(|queue| queue.paused_at.is_some());
    let held = Vec::from_iter(held.map(|queue| queue.name.as_str()));
    match paused {
        true => client.pause_queue(name).await?,
        false if unknown && !held.is_empty() => {
            return Err(Error::BadInput(format!(
                "there is no queue {name} to resume; name one that is paused: {}",
                held.join(", ")
            )));
        }
        false => client.resume_queue(name).await?,
    }
    if unknown {
        note(format_args!(
            "warning: no job or worker uses the queue {name}; check its spelling"
        ));
    }
    Ok(())
}

fn object(queue: &QueueStatus) -> Value {
    json!({
        "name": queue.name,
        "waiting": queue.waiting,
        "queued": queue.queued,
        "running": queue.running,
        "oldest_queued_seconds": queue.oldest_queued_seconds,
        "paused_at": queue.paused_at.map(text::timestamp),
    })
}

fn row(queue: &QueueStatus) -> [String; 5] {
    [
        queue.name.clone(),
        queue.waiting.to_string(),
        queue.queued.to_string(),
        queue.running.to_string(),
        text::moment(queue.paused_at),
    ]
}
