//! Cancelling and retrying jobs, one or several at once.

use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use kiln_proto::trace::Span;
use kiln_proto::v1::{Job, JobState};
use kiln_proto::{Invalid, JobId};
use kiln_report::with_code;
use maud::{Markup, html};

use super::format;
use super::layout::{self, Section, SignedIn};
use crate::services::Services;
use crate::web::{Farm, HttpResult, Problem, Query};
use crate::{Caller, Error, Result};

const MAX_SELECTED: usize = 1000;
/// What an action tells the next page, by counts alone, so that no link can put text on it.
pub(crate) const NOTICES: [(&str, &str); 4] = [
    ("cancelled", "Cancelled"),
    ("retried", "Submitted again"),
    ("skipped", "In no state for that, and left alone"),
    (
        "denied",
        "In a project that you may only read, and left alone",
    ),
];

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Cancel,
    Retry,
}

impl Action {
    fn name(self) -> &'static str {
        match self {
            Self::Cancel => "cancel",
            Self::Retry => "retry",
        }
    }

    fn notice(self) -> (&'static str, &'static str) {
        NOTICES[self as usize]
    }

    pub(crate) fn button(self, label: &str) -> Markup {
        html! { button name="action" value=(self.name()) formaction={ "/jobs?to=" (self.name()) } data-focus="jobs" { (label) } }
    }

    /// Returns the job that it leads to, or nothing if the job is in no state for it.
    async fn take(self, farm: &Services, caller: &Caller, job: &Job) -> Result<Option<String>> {
        let id = job.id.parse()?;
        Ok(match (self, job.state()) {
            (Self::Retry, JobState::Failed | JobState::Cancelled) => Some(
                farm.queue
                    .resubmit(caller, id, &Span::default())
                    .await?
                    .job_id,
            ),
            (Self::Cancel, state) if !state.has_ended() => {
                Some(farm.queue.cancel(caller, id).await?.id)
            }
            _ => None,
        })
    }
}

/// From a list it returns there. From a job's own page it leads to that job, or to its retry. A job
/// that cannot be acted on holds up no other, and the answer is then a page that says why.
pub(crate) async fn act(State(farm): Farm, caller: SignedIn, body: Bytes) -> HttpResult {
    let fields = Query::parse(&body);
    let ids: Vec<JobId> = fields
        .all("job")
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    if ids.len() > MAX_SELECTED {
        return Err(Invalid::new("the selection", "has over 1,000 jobs").into());
    }
    let action = ([Action::Cancel, Action::Retry].into_iter())
        .find(|action| action.name() == fields.text("action"))
        .ok_or_else(|| Invalid::new("action", "must be cancel or retry"))?;
    let (mut done, mut denied, mut refused) = (Vec::new(), 0, Vec::new());
    for &id in &ids {
        match farm.queue.get(&caller, id).await {
            Ok(job) => match action.take(&farm, &caller, &job).await {
                Ok(led_to) => done.extend(led_to),
                Err(error) => refused.push((id, format::name(&job), Problem::from(error))),
            },
            Err(Error::NotFound(_)) => {}
            Err(Error::Denied(_)) => denied += 1,
            Err(error) => refused.push((id, id.to_string(), error.into())),
        }
    }
    let skipped = ids.len() - done.len() - denied - refused.len();
    let counts = [
        (action.notice(), done.len()),
        (NOTICES[2], skipped),
        (NOTICES[3], denied),
    ];
    let back = Query::parse(fields.text("back").trim_start_matches('?').as_bytes());
    if !refused.is_empty() {
        let title = "Not all was done";
        let content = html! {
            h1 tabindex="-1" data-focus="jobs" { (title) }
            @for ((_, what), count) in counts { @if count > 0 { p.alert.main role="status" { (what) ": " (count) "." } } }
            @for (id, name, problem) in &refused {
                p.alert role="alert" { a href={ "/jobs/" (id) } { (name) } " was left alone. " (with_code(&format::sentence(&problem.detail))) }
            }
            p { a href={ "/jobs" (back) } { "Back to the jobs" } }
        };
        return Ok(layout::page(&caller, Section::Jobs, title, content));
    }
    let next = match (ids.as_slice(), fields.text("from")) {
        ([id], "job") => format!(
            "/jobs/{}{back}",
            done.pop().unwrap_or_else(|| id.to_string())
        ),
        _ => format!(
            "/jobs{}",
            counts
                .iter()
                .fold(back, |back, ((name, _), count)| back.with(name, count))
        ),
    };
    Ok(Redirect::to(&next).into_response())
}
