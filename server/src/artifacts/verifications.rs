//! Verifications of direct uploads. Reading a large one back takes longer than a proxy lets a call
//! be silent, so each runs by itself, and calls only wait for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kiln_proto::TokenId;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Error, Result};

/// How long an outcome waits for a caller to fetch it.
const LINGER: Duration = Duration::from_secs(60);

/// An upload's id, and whose it is.
type Key = (String, TokenId);
type Outcome = watch::Receiver<Option<Result<(), Arc<Error>>>>;

#[derive(Default)]
pub(crate) struct Verifications(Mutex<HashMap<Key, Outcome>>);

impl Verifications {
    /// Starts `verify` unless this upload's is under way. Returns whether it ended within `wait`.
    pub(super) async fn join(
        self: &Arc<Self>,
        key: Key,
        wait: Duration,
        verify: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<bool> {
        let start = || {
            let (sender, outcome) = watch::channel(None);
            let (this, key, own) = (self.clone(), key.clone(), outcome.clone());
            tokio::spawn(async move {
                let outcome = verify.await.inspect_err(Error::log);
                sender.send_replace(Some(outcome.map_err(Arc::new)));
                tokio::time::sleep(LINGER).await;
                this.forget(&key, &own);
            });
            outcome
        };
        let mut outcome = self.all().entry(key.clone()).or_insert_with(start).clone();
        let ended = match timeout(wait, outcome.wait_for(Option::is_some)).await {
            Ok(ended) => ended.ok().and_then(|ended| ended.clone()),
            Err(_) => return Ok(false),
        };
        self.forget(&key, &outcome);
        let ended = ended.ok_or(Error::ShuttingDown)?;
        ended.map(|()| true).map_err(Error::Shared)
    }

    fn forget(&self, key: &Key, outcome: &Outcome) {
        let mut all = self.all();
        if all.get(key).is_some_and(|it| it.same_channel(outcome)) {
            all.remove(key);
        }
    }

    fn all(&self) -> MutexGuard<'_, HashMap<Key, Outcome>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
