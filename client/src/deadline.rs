//! Deadlines for calls. Keep-alive pings find a dead connection, but not a coordinator that
//! answers them while it waits in vain for its database.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tonic::{Response, Status};

use crate::{Client, Result};

/// Ample for any call that does a bounded amount of work.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const GROWTH: u32 = 4;

impl Client {
    /// Like [`Client::call`], and a try with no answer within `limit` is repeated too. The next
    /// then gets longer, so that a call which is merely slow gets through.
    pub async fn call_within<T, F>(&self, limit: Duration, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let overruns = AtomicU32::new(0);
        self.call(|| async {
            let limit = limit.saturating_mul(GROWTH.saturating_pow(overruns.load(Relaxed)));
            let answer = tokio::time::timeout(limit, call()).await;
            answer.unwrap_or_else(|_| {
                overruns.fetch_add(1, Relaxed);
                Err(no_answer(limit))
            })
        })
        .await
    }
}

pub(crate) fn no_answer(limit: Duration) -> Status {
    Status::unavailable(format!("no answer came in {:.1} s", limit.as_secs_f64()))
}
