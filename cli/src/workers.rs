//! `kiln workers`: the connected workers, and draining them.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use kiln_proto::ProjectName;
use kiln_proto::v1::Worker;

use crate::terminal::Output;
use crate::{json, text};
use kiln_client::{Client, Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the connected workers (the default)
    List,
    /// Let the workers with this name or id finish their jobs, and give them no more, even after a restart
    Drain { worker: String },
    /// Give them jobs again
    Resume { worker: String },
}

impl Args {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        match self.command.unwrap_or(Command::List) {
            Command::List => {}
            Command::Drain { worker } => drain(client, &worker).await?,
            Command::Resume { worker } => match worker.parse() {
                Ok(id) if is_connected(client, &worker).await? => client.resume_worker(id).await?,
                _ => client.resume_workers_named(&worker).await?,
            },
        }
        list(client, output).await
    }
}

async fn is_connected(client: &Client, id: &str) -> Result<bool> {
    Ok(client.workers().await?.iter().any(|worker| worker.id == id))
}

async fn drain(client: &Client, wanted: &str) -> Result<()> {
    let mut workers = client.workers().await?;
    workers.retain(|worker| worker.name == wanted || worker.id == wanted);
    if workers.is_empty() {
        return Err(Error::BadInput(format!(
            "no connected worker has the name or id {wanted}; see `kiln workers`"
        )));
    }
    for worker in workers {
        client.drain_worker(worker.id.parse()?).await?;
    }
    Ok(())
}

async fn list(client: &Client, output: Output) -> Result<()> {
    let workers = client.workers().await?;
    let titles = [
        "NAME", "BUSY", "MEMORY", "QUEUES", "KINDS", "TOOLS", "PROJECT", "LABELS",
    ];
    let mut offers = workers.iter().flat_map(|worker| &worker.capabilities);
    let hidden = match offers.all(|offer| offer.project == ProjectName::ALL) {
        true => &["PROJECT"][..],
        false => &[],
    };
    output.print(
        || workers.iter().map(json::worker).collect(),
        || text::table_without(hidden, titles, workers.iter().map(row)),
    )
}

fn row(worker: &Worker) -> [String; 8] {
    let offer = worker.capabilities.clone().unwrap_or_default();
    let names = |map: BTreeMap<String, String>| map.into_keys().collect::<Vec<_>>().join(",");
    let note = if worker.draining { " draining" } else { "" };
    [
        worker.name.clone(),
        format!("{}/{}{note}", worker.busy_slots, offer.slots),
        ByteSize(offer.memory_bytes).to_string(),
        offer.queues.join(","),
        names(offer.engines),
        names(offer.tools),
        offer.project,
        text::pairs(&offer.labels),
    ]
}
