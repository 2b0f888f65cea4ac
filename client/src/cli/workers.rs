//! `kiln workers`: the connected workers.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use kiln_proto::v1::Worker;

use super::terminal::Output;
use super::{json, text};
use crate::{Client, Result};

pub async fn execute(client: &Client, output: Output) -> Result<()> {
    let workers = client.workers().await?;
    let titles = [
        "NAME", "BUSY", "MEMORY", "QUEUES", "KINDS", "TOOLS", "LABELS",
    ];
    output.print(
        || workers.iter().map(json::worker).collect(),
        || text::titled_table(titles, workers.iter().map(row)),
    )
}

fn row(worker: &Worker) -> [String; 7] {
    let offer = worker.capabilities.clone().unwrap_or_default();
    let names = |map: BTreeMap<String, String>| map.into_keys().collect::<Vec<_>>().join(",");
    [
        worker.name.clone(),
        format!("{}/{}", worker.busy_slots, offer.slots),
        ByteSize(offer.memory_bytes).to_string(),
        offer.queues.join(","),
        names(offer.engines),
        names(offer.tools),
        text::pairs(&offer.labels),
    ]
}
