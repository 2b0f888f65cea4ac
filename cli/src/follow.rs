//! Showing a job's life on stderr: a bar on a terminal, and plain lines elsewhere.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use kiln_proto::JobId;
use kiln_proto::v1::{Job, JobState, Progress, WatchJobResponse};
use tokio::sync::SetOnce;

use crate::corpus::progress;
use crate::job_text;
use crate::terminal::{inert, note};
use kiln_client::{Client, Error, Result};

/// The least time between two plain lines about one stage.
const LINE_SPACING: Duration = Duration::from_secs(2);

pub async fn until_ended(client: &Client, id: JobId) -> Result<Job> {
    let (display, corpus_size) = (RefCell::new(Display::default()), SetOnce::new());
    let update = |update: &WatchJobResponse| {
        if let Some(modules) = update.job.as_ref().and_then(progress::modules_of) {
            // Every update says the same.
            let _ = corpus_size.set(modules);
        }
        display.borrow_mut().update(update);
    };
    let count_modules = async {
        let show = |progress: &Progress| display.borrow_mut().show(progress);
        progress::follow(client, id.to_string(), *corpus_size.wait().await, show).await
    };
    let ended = tokio::select! {
        ended = client.watch(id).until_ended(update) => ended,
        never = count_modules => never,
    };
    ended.map_err(|error| match error {
        Error::Unreachable(cause) => Error::Unreachable(format!(
            "{cause}. The job is kept; follow it with `kiln jobs watch {id}`"
        )),
        other => other,
    })
}

/// Shows the updates of one job.
pub struct Display {
    bar: ProgressBar,
    stage: String,
    last_line: Instant,
    attempts_reported: usize,
}

impl Default for Display {
    fn default() -> Self {
        let bar = ProgressBar::new_spinner();
        bar.enable_steady_tick(Duration::from_millis(120));
        Self {
            bar,
            stage: String::new(),
            last_line: Instant::now(),
            attempts_reported: 0,
        }
    }
}

impl Display {
    pub fn update(&mut self, update: &WatchJobResponse) {
        for line in &update.lines {
            self.bar.suspend(|| note(job_text::log_line(line)));
        }
        if let Some(job) = &update.job {
            self.report_retries(job);
            let counted_apart = job.children.is_some() && progress::modules_of(job).is_some();
            if !job.state().has_ended() && !counted_apart {
                self.show(&activity(job));
            }
        }
    }

    /// Reports each attempt that failed and was retried. The last failure is the command's error.
    fn report_retries(&mut self, job: &Job) {
        let retried = match job.state() {
            JobState::Queued | JobState::Waiting => job.attempts.len(),
            _ => job.attempts.len().saturating_sub(1),
        };
        for attempt in job
            .attempts
            .iter()
            .take(retried)
            .skip(self.attempts_reported)
        {
            if let Some(failure) = &attempt.failure {
                let (number, cause) = (attempt.number, &failure.message);
                self.bar
                    .suspend(|| note(format_args!("attempt {number} failed: {cause}")));
            }
        }
        self.attempts_reported = self.attempts_reported.max(retried);
    }

    fn show(&mut self, progress: &Progress) {
        let stage = progress.stage_name();
        let new_stage = stage != self.stage;
        stage.clone_into(&mut self.stage);
        if !self.bar.is_hidden() {
            let template = match progress.total {
                0 | 1 => "{spinner} {elapsed:>3} {wide_msg}",
                _ => "{spinner} {elapsed:>3} {msg} [{bar:30}] {pos}/{len}",
            };
            if let Ok(style) = ProgressStyle::with_template(template) {
                self.bar.set_style(style.progress_chars("=> "));
            }
            self.bar.set_message(inert(&progress.stage));
            self.bar.set_length(progress.total);
            self.bar.set_position(progress.done);
        } else if new_stage || self.last_line.elapsed() >= LINE_SPACING {
            note(job_text::progress(progress));
            self.last_line = Instant::now();
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn activity(job: &Job) -> Progress {
    let stage = |stage| Progress {
        stage,
        ..Progress::default()
    };
    match (job.children, &job.progress, job.attempts.last()) {
        (Some(children), _, _) if children.ended < children.total => Progress {
            stage: "children".into(),
            done: children.ended,
            total: children.total,
            failed: children.ended.saturating_sub(children.succeeded),
        },
        (_, Some(progress), _) => progress.clone(),
        (_, _, Some(attempt)) if job.state() == JobState::Running => {
            stage(format!("running on {}", attempt.worker_name))
        }
        _ => stage(job.waiting_reason.clone()),
    }
}
