//! The connected workers and their pools, and draining a worker.

use axum::body::Bytes;
use axum::extract::State;
use axum::response::Redirect;
use bytesize::ByteSize;
use kiln_proto::ProjectName;
use kiln_proto::v1::{Pool, Worker};
use kiln_report::figures::{count, seconds};
use kiln_report::{Tone, meter};
use maud::{Markup, html};

use super::format;
use super::layout::{self, Section, SignedIn};
use crate::Caller;
use crate::web::{Farm, HttpResult, Query};

const WORKERS_SHOWN: usize = 200;

pub(crate) async fn page(State(farm): Farm, caller: SignedIn, query: Query) -> HttpResult {
    let (mut workers, fleet_stats) = (
        farm.queue.workers(&caller.scope).await?,
        farm.queue.fleet_stats(&caller.scope).await?,
    );
    let (connected, search) = (workers.len(), query.text("search").trim().to_lowercase());
    workers
        .retain(|worker| search.is_empty() || findable_by(worker).to_lowercase().contains(&search));
    let content = html! {
        h1 { "Workers" }
        form.filters role="search" action="/workers" {
            (caller.project_field())
            label.grow { "Search" input type="search" name="search" value=(query.text("search")) placeholder="Name, pool, queue, label or tool"; }
            button { "Filter" }
        }
        form #workers data-live method="post" action="/workers" {
            (caller.project_field())
            @if connected == 0 {
                (layout::empty("No worker is connected", html! { "Start one with " code { "kiln worker --server URL" } " and a worker's token." }))
            } @else if workers.is_empty() {
                (layout::empty("No worker matches", html! { a href={ "/workers" (caller.query()) } { "Show all" } }))
            } @else {
                input type="hidden" name="search" value=(query.text("search"));
                div.wide { table {
                    tr { th.text { "Worker" } th.text { "Load" } th.text.extra { "Queues" } th.text { "Labels and tools" } th.extra { "Joined" } td.act {} }
                    @for worker in workers.iter().take(WORKERS_SHOWN) { (row(worker, &caller)) }
                } }
                @if workers.len() > WORKERS_SHOWN { p.note { "These are the first " (WORKERS_SHOWN) " of " (count(workers.len() as u64)) "; search for the others." } }
            }
        }
        section #pools data-live { @if !fleet_stats.pools.is_empty() { h2 { "Pools" } (pools(&fleet_stats.pools)) } }
    };
    Ok(layout::page(&caller, Section::Workers, "Workers", content))
}

fn findable_by(worker: &Worker) -> String {
    let mut texts = vec![worker.name.clone(), worker.pool.clone(), worker.id.clone()];
    if let Some(offer) = &worker.capabilities {
        texts.extend(offer.queues.iter().chain(offer.tools.keys()).cloned());
        texts.extend(
            offer
                .labels
                .iter()
                .map(|(key, value)| format!("{key}={value}")),
        );
    }
    texts.join(" ")
}

fn row(worker: &Worker, caller: &SignedIn) -> Markup {
    let may_drain = caller.principal.is_farm_admin();
    let offer = worker.capabilities.clone().unwrap_or_default();
    let load = format!("{} of {} slots", worker.busy_slots, offer.slots);
    html! { tr {
        td.text.name {
            (worker.name) " "
            @if worker.draining { (format::badge(Tone::Caution, if worker.busy_slots > 0 { "draining" } else { "drained" })) }
            small.why { @if caller.has_projects() && offer.project != ProjectName::ALL { "project " (ProjectName::or_default(&offer.project).unwrap_or_default()) " · " } @if !worker.pool.is_empty() { "pool " (worker.pool) " · " } (Vec::from_iter(offer.engines.into_keys()).join(", ")) }
        }
        td.text.state {
            (load) (meter(&load, &[(Tone::Main, f64::from(worker.busy_slots) / f64::from(offer.slots))]))
            small { (ByteSize(worker.busy_memory_bytes)) " of " (ByteSize(offer.memory_bytes)) " reserved" }
        }
        td.text.extra { (offer.queues.join(", ")) }
        td.text { (format::chips(&offer.labels)) @for (tool, version) in &offer.tools { span.chip title=(version) { (tool) } " " } }
        td.extra { (format::moment(worker.registered_at)) }
        td.act { @if may_drain {
            @if worker.draining { button name="resume" value=(worker.id) formaction="/workers?to=resume" data-focus=(worker.id) { "Resume" } }
            @else { button name="drain" value=(worker.id) formaction="/workers?to=drain" data-focus=(worker.id) title="It finishes its jobs, and gets no more" { "Drain" } }
        } }
    } }
}

fn pools(pools: &[Pool]) -> Markup {
    html! { div.wide { table {
        tr { th.text { "Pool" } th.text { "Each worker" } th { "Workers" } th { "Wanted" } th { "Queued" } th { "Oldest" } }
        @for pool in pools { @let offer = pool.capabilities.clone().unwrap_or_default(); tr {
            td.text { (pool.name) }
            td.text { (offer.slots) " slots, " (ByteSize(offer.memory_bytes)) " " (format::chips(&offer.labels)) }
            td { (pool.workers) } td { (count(pool.wanted_workers)) } td { (count(pool.queued_jobs)) }
            td { @if pool.queued_jobs > 0 { (seconds(pool.oldest_queued_seconds.floor())) } }
        } }
    } } }
}

pub(crate) async fn set_draining(
    State(farm): Farm,
    caller: Caller,
    body: Bytes,
) -> HttpResult<Redirect> {
    let fields = Query::parse(&body);
    for (field, draining) in [("drain", true), ("resume", false)] {
        for id in fields.all(field) {
            farm.queue
                .set_draining(&caller, id.parse()?, draining)
                .await?;
        }
    }
    let back = Query::default()
        .with("project", fields.text("project"))
        .with("search", fields.text("search"));
    Ok(Redirect::to(&format!("/workers{back}")))
}
