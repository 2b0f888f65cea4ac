//! Ctrl-C and SIGTERM as errors, so that a command removes what it has half written.

use futures::FutureExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

use kiln_client::{Error, Result};

/// From when it is made, these signals no longer end the process by themselves.
pub struct Interrupts(Vec<Signal>);

impl Interrupts {
    pub fn catch() -> Result<Self> {
        Self::ctrl_c()?.and_termination()
    }

    pub(crate) fn ctrl_c() -> Result<Self> {
        Self(Vec::new()).and(SignalKind::interrupt())
    }

    pub(crate) fn and_termination(self) -> Result<Self> {
        self.and(SignalKind::terminate())
    }

    fn and(mut self, kind: SignalKind) -> Result<Self> {
        let caught = signal(kind);
        (self.0)
            .push(caught.map_err(|error| Error::Failed(format!("cannot catch signals: {error}")))?);
        Ok(self)
    }

    pub(crate) async fn next(&mut self) -> Error {
        futures::future::select_all(self.0.iter_mut().map(|it| Box::pin(it.recv()))).await;
        Error::Failed("interrupted".into())
    }

    /// For work that does not wait, to call between its steps.
    pub fn check(&mut self) -> Result<()> {
        self.next().now_or_never().map_or(Ok(()), Err)
    }

    /// Drops `step` if a signal comes first.
    pub async fn during<T>(&mut self, step: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            done = step => done,
            error = self.next() => Err(error),
        }
    }
}
