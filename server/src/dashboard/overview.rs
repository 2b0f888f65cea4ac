//! The first page: what the farm is doing now, and has done lately.

use axum::body::Bytes;
use axum::extract::State;
use axum::response::Redirect;
use kiln_proto::time;
use kiln_proto::v1::{GetStatisticsResponse, Period, QueueStatus};
use kiln_report::figures::{count, percent, seconds, short};
use kiln_report::{Chart, Column, Series, Shape, Tone, card};
use maud::{Markup, html};

use super::layout::{self, Section, SignedIn};
use super::{format, jobs};
use crate::Caller;
use crate::web::{Farm, HttpResult, Query};

const WINDOWS: [(&str, &str); 4] = [
    ("15m", "15 minutes"),
    ("1h", "1 hour"),
    ("24h", "24 hours"),
    ("7d", "7 days"),
];
const FAILURES_SHOWN: i64 = 5;

pub(crate) async fn page(State(farm): Farm, caller: SignedIn, query: Query) -> HttpResult {
    let statistics = farm
        .queue
        .statistics(&caller.scope, query.window()?)
        .await?;
    let failed = farm
        .queue
        .latest_failures(&caller.scope, FAILURES_SHOWN)
        .await?;
    let chosen = query.all("window").last().unwrap_or("1h");
    let content = html! {
        div.title {
            h1 { "Overview" }
            nav.tabs aria-label="Time span" { @for (window, name) in WINDOWS {
                a href={ "/" (caller.query().with("window", window)) } data-focus={ "window " (window) } aria-current=[(window == chosen).then_some("true")] { (name) }
            } }
        }
        div #figures data-live {
            @for problem in farm.readiness.problems() { p.alert { (format::sentence(&problem)) } }
            @if statistics.workers == 0 {
                p.alert.caution { "No worker is connected, so no job can start. Run " code { "kiln worker" } ", or see the " a href="/workers" { "pools" } "." }
            } @else if statistics.workers == statistics.drained_workers {
                p.alert.caution { "Every " a href={ "/workers" (caller.query()) } { "worker" } " is drained, so no job can start." }
            }
            (headlines(&statistics, &caller.query()))
            (charts(&statistics.periods))
        }
        section #queues data-live {
            h2 { "Queues" }
            @if statistics.queues.is_empty() { (layout::empty("No queue is in use", html! { "One appears when a job or a worker names it." })) }
            @else { (queues(&statistics.queues, &caller)) }
        }
        section #failures data-live { @if !failed.is_empty() {
            div.title { h2 { "Latest failures" } a href={ "/jobs" (caller.query().with("state", "failed")) } { "All failed jobs" } }
            (jobs::table(&failed, jobs::Table::Failures, &caller.query()))
        } }
    };
    Ok(layout::page(
        &caller,
        Section::Overview,
        "Overview",
        content,
    ))
}

/// All that have yet to start, as the list of waiting jobs has them.
fn waiting(queue: &QueueStatus) -> u64 {
    queue.queued + queue.waiting
}

/// A count, which leads to the list of just those jobs.
fn listed(query: &Query, state: &str, jobs: u64) -> Markup {
    html! { a href={ "/jobs" (query.with("state", state)) } { (count(jobs)) } }
}

fn headlines(farm: &GetStatisticsResponse, query: &Query) -> Markup {
    let total = farm.total.unwrap_or_default();
    let sum = |of: fn(&QueueStatus) -> u64| farm.queues.iter().map(of).sum::<u64>();
    let ages = farm.queues.iter().map(|queue| queue.oldest_queued_seconds);
    let (queued, oldest) = (sum(|queue| queue.queued), ages.fold(0.0, f64::max));
    let wait = |wait: Option<f64>| wait.map_or("none".into(), seconds);
    let span = format!(
        "in {}",
        seconds(time::from_wire(total.length).as_secs_f64())
    );
    html! { dl {
        (card("Waiting", listed(query, "waiting", sum(waiting)), html! {
            @if queued > 0 { (count(queued)) " queued, the oldest for " (seconds(oldest.floor())) } @else { "no backlog" }
        }))
        (card("Running", listed(query, "running", sum(|queue| queue.running)), ""))
        (card("Succeeded", count(total.succeeded), format!("{span}, children included")))
        (card("Failed", count(total.failed), format!("and {} cancelled, children included", count(total.cancelled))))
        (card("Median wait", wait(total.wait_p50_seconds), format!("p95 {}", wait(total.wait_p95_seconds))))
        (card("Workers", count(farm.workers.into()), html! {
            (count(farm.busy_slots)) " of " (count(farm.slots)) " slots busy"
            @if farm.drained_workers > 0 { "; " (count(farm.drained_workers.into())) " drained" }
        }))
    } }
}

fn charts(periods: &[Period]) -> Markup {
    let step = time::from_wire(periods.first().and_then(|period| period.length)).as_secs_f64();
    let column = |back: usize| Column {
        name: match back {
            0 => "now".into(),
            _ => format!("{} ago", seconds(back as f64 * step)),
        },
        ..Column::default()
    };
    let columns: Vec<_> = (0..periods.len()).rev().map(column).collect();
    let series = |name, tone, value: fn(&Period) -> Option<f64>| Series {
        name,
        tone,
        values: periods.iter().map(value).collect(),
    };
    let chart = |title: &str, shape, words, least_top, series| {
        Chart {
            title,
            shape,
            columns: &columns,
            series,
            words,
            least_top,
        }
        .draw()
    };
    let each = if step == 60.0 {
        "minute".into()
    } else {
        seconds(step)
    };
    html! { div.charts {
        (chart("Queue depth", Shape::Stacked, short, 2.0, vec![
            series("running", Tone::Main, |at| at.running),
            series("queued", Tone::Caution, |at| at.queued),
        ]))
        (chart(&format!("Throughput, jobs each {each}"), Shape::Stacked, short, 2.0, vec![
            series("succeeded", Tone::Good, |at| Some(at.succeeded as f64)),
        ]))
        (chart(&format!("Failures each {each}"), Shape::Stacked, short, 2.0, vec![
            series("failed", Tone::Bad, |at| Some(at.failed as f64)),
            series("cancelled", Tone::Faint, |at| Some(at.cancelled as f64)),
        ]))
        (chart("Wait to start", Shape::Lines, |wait| if wait < 1.0 { seconds(wait) } else { short(wait) + " s" }, 0.01, vec![
            series("p95", Tone::Caution, |at| at.wait_p95_seconds),
            series("median", Tone::Main, |at| at.wait_p50_seconds),
        ]))
        (chart("Fleet utilisation", Shape::Stacked, percent, 1.0, vec![
            series("busy slots", Tone::Main, |at| at.utilisation),
        ]))
    } }
}

fn queues(queues: &[QueueStatus], caller: &SignedIn) -> Markup {
    let may_pause = caller.principal.is_farm_admin();
    html! { div.wide { table {
        tr { th.text { "Queue" } th { "Waiting" } th { "Running" } th.extra { "Longest queued" } @if may_pause { td.act {} } }
        @for queue in queues { tr {
            @let (query, focus) = (caller.query().with("queue", &queue.name), format!("queue {}", queue.name));
            td.text.name {
                a href={ "/jobs" (query) } { (queue.name) }
                @if queue.paused_at.is_some() { " " (format::badge(Tone::Caution, "paused")) }
            }
            td { (listed(&query, "waiting", waiting(queue))) } td { (listed(&query, "running", queue.running)) }
            td.extra { @if queue.queued > 0 { (seconds(queue.oldest_queued_seconds.floor())) } }
            @if may_pause { td.act { form method="post" action="/queues" {
                (caller.project_field())
                @if queue.paused_at.is_some() { button name="resume" value=(queue.name) formaction="/queues?to=resume" data-focus=(focus) { "Resume" } }
                @else { button name="pause" value=(queue.name) formaction="/queues?to=pause" data-focus=(focus) { "Pause" } }
            } } }
        } }
    } } }
}

pub(crate) async fn set_paused(
    State(farm): Farm,
    caller: Caller,
    body: Bytes,
) -> HttpResult<Redirect> {
    let fields = Query::parse(&body);
    for (field, paused) in [("pause", true), ("resume", false)] {
        for name in fields.all(field) {
            farm.queue.set_paused(&caller, name, paused).await?;
        }
    }
    let back = Query::default().with("project", fields.text("project"));
    Ok(Redirect::to(&format!("/{back}")))
}
