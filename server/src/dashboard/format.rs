//! Times, states and labels as the pages show them.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use kiln_proto::kinds::pipeline::summary::Summary;
use kiln_proto::v1::PipelineSpec;
use kiln_proto::v1::{Job, JobState};
use kiln_report::{Tone, figures, meter};
use maud::{Markup, Render, html};
use prost_types::Timestamp;

use crate::web::Query;

/// A message of the API's, as a sentence.
pub(crate) fn sentence(message: &str) -> String {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    let stop = if message.ends_with(['.', '?']) {
        ""
    } else {
        "."
    };
    format!("{}{rest}{stop}", first.to_uppercase())
}

/// Until now, if there is no end.
pub(crate) fn seconds_between(start: Option<Timestamp>, end: Option<Timestamp>) -> f64 {
    let time = |time: Option<Timestamp>| {
        time.and_then(|time| time.try_into().ok())
            .unwrap_or_else(SystemTime::now)
    };
    let length = time(end).duration_since(time(start));
    length.unwrap_or_default().as_secs_f64()
}

/// Every time is in UTC, as those of the command line and of logs are.
fn in_utc(time: Timestamp, characters: usize) -> String {
    format!("{:.characters$} UTC", time.to_string().replace('T', " "))
}

/// To the minute.
pub(crate) fn clock(time: Option<Timestamp>) -> String {
    in_utc(time.unwrap_or_default(), 16)
}

/// To the second.
pub(crate) fn moment(time: Option<Timestamp>) -> Markup {
    html! { @if let Some(exact) = time { time datetime=(exact) { (in_utc(exact, 19)) } } }
}

/// `kept` has the ids of the jobs that retention has not removed.
pub(crate) fn job_link(
    id: &str,
    kept: &HashSet<String>,
    project: &Query,
    text: impl Render,
) -> Markup {
    html! { @if kept.contains(id) { a href={ "/jobs/" (id) (project) } { (text) } } @else { (text) " " span.note { "(job removed)" } } }
}

/// A search finds it through its start, which is the job's time.
pub(crate) fn short_id(id: &str) -> String {
    format!(
        "{id:.8}..{}",
        id.get(id.len().saturating_sub(4)..).unwrap_or_default()
    )
}

pub(crate) fn took(job: &Job) -> String {
    let seconds = seconds_between(job.created_at, job.ended_at);
    figures::seconds(if job.ended_at.is_some() {
        seconds
    } else {
        seconds.floor()
    })
}

pub(crate) fn tone(state: JobState) -> Tone {
    match state {
        JobState::Succeeded => Tone::Good,
        JobState::Failed => Tone::Bad,
        JobState::Running => Tone::Main,
        JobState::Queued | JobState::Waiting => Tone::Caution,
        JobState::Cancelled | JobState::Unspecified => Tone::Faint,
    }
}

pub(crate) fn badge(tone: Tone, text: impl ToString) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (text.to_string()) } }
}

/// Why a sweep's point has no program. Its job succeeds with that as its answer.
pub(crate) fn refusal(job: &Job) -> Option<String> {
    match job.summary::<PipelineSpec>()? {
        Summary::Refused { refused } => Some(refused),
        _ => None,
    }
}

pub(crate) fn state(job: &Job) -> Markup {
    let own = refusal(job).map_or_else(
        || badge(tone(job.state()), job.state()),
        |_| badge(Tone::Caution, "refused"),
    );
    html! { (own) @if job.cached { " " span.note { "from the cache" } } }
}

pub(crate) fn name(job: &Job) -> String {
    let given = job.request.as_ref().map(|request| request.name.clone());
    given
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| format!("{} {}", job.kind, short_id(&job.id)))
}

pub(crate) fn chips(pairs: &BTreeMap<String, String>) -> Markup {
    html! { @for (key, value) in pairs { span.chip { (key) "=" (value) } " " } }
}

/// How far a job or its children have come, as text and as a bar.
pub(crate) fn progress(job: &Job) -> Option<(String, Markup)> {
    let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
    let (text, parts) = match (&job.progress, job.children) {
        (Some(at), _) if at.total > 1 => {
            let mut text = format!(
                "{}: {} of {}",
                at.stage,
                figures::count(at.done),
                figures::count(at.total)
            );
            if at.failed > 0 {
                text += &format!(", {} failed", figures::count(at.failed));
            }
            let parts = [
                (Tone::Main, at.done.saturating_sub(at.failed)),
                (Tone::Bad, at.failed),
            ];
            (
                text,
                parts
                    .map(|(tone, part)| (tone, share(part, at.total)))
                    .into(),
            )
        }
        (Some(at), _) => (at.stage.clone(), Vec::new()),
        (None, Some(all)) => {
            let rest = all.ended.saturating_sub(all.succeeded);
            let mut text = format!(
                "{} of {} succeeded",
                figures::count(all.succeeded),
                figures::count(all.total)
            );
            if rest > 0 {
                text += &format!(", {} did not", figures::count(rest));
            }
            (
                text,
                vec![
                    (Tone::Good, share(all.succeeded, all.total)),
                    (Tone::Bad, share(rest, all.total)),
                ],
            )
        }
        (None, None) => return None,
    };
    let bar = meter(&text, &parts);
    Some((text, bar))
}
