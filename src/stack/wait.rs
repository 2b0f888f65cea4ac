//! A wait for the embedded stack. It soon says what it is for, and gives up at a deadline.

use std::time::{Duration, Instant};

use humantime::format_duration;
use kiln_cli::terminal::note;
use kiln_client::{Error, Result};

const POLL: Duration = Duration::from_millis(10);
const ANNOUNCE_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Wait {
    what: &'static str,
    /// What to do if it does not happen.
    advice: String,
    limit: Duration,
    since: Instant,
    announced: bool,
}

impl Wait {
    /// `what` completes "waiting for".
    pub(crate) fn new(what: &'static str, advice: impl Into<String>, limit: Duration) -> Self {
        Self {
            what,
            advice: advice.into(),
            limit,
            since: Instant::now(),
            announced: false,
        }
    }

    pub(crate) fn announce(&mut self) {
        if !std::mem::replace(&mut self.announced, true) {
            let limit = format_duration(self.limit);
            note(format_args!(
                "waiting for {}, for at most {limit}",
                self.what
            ));
        }
    }

    fn check(&mut self) -> Result<()> {
        let waited = self.since.elapsed();
        if waited >= ANNOUNCE_AFTER.min(self.limit / 2) {
            self.announce();
        }
        if waited < self.limit {
            return Ok(());
        }
        let (what, advice, limit) = (self.what, &self.advice, format_duration(self.limit));
        Err(Error::Unreachable(format!(
            "gave up waiting for {what} after {limit}; {advice}, or raise KILN_STACK_TIMEOUT"
        )))
    }

    /// Pauses before another look, or fails if the time is up.
    pub(crate) async fn pause(&mut self) -> Result<()> {
        self.check()?;
        tokio::time::sleep(POLL).await;
        Ok(())
    }

    /// The same, for what is expected at any moment.
    pub(crate) fn block(&mut self) -> Result<()> {
        self.check().map(|()| std::thread::sleep(POLL / 10))
    }

    /// Abandons `step` if the time is up first.
    pub(crate) async fn until<T>(
        mut self,
        step: impl Future<Output = Result<T, impl Into<Error>>>,
    ) -> Result<T> {
        let mut step = std::pin::pin!(step);
        loop {
            tokio::select! {
                biased;
                done = &mut step => return done.map_err(Into::into),
                paused = self.pause() => paused?,
            }
        }
    }
}
