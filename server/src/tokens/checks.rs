//! Checking the secrets that calls present. Those in use are remembered, and checked again together.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kiln_proto::Digest;
use tokio_util::sync::CancellationToken;

use super::{NOT_VALID, TokenRow, Tokens};
use crate::access::Principal;
use crate::columns::column;
use crate::{Error, Result};

/// How often the tokens in use are checked, and so how long a revocation takes to end their calls.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// How long a check admits new calls. It matters only when the next one is late.
const CHECK_HOLDS_FOR: Duration = Duration::from_secs(2);
/// A token that has had no call for this long is no longer checked.
const IN_USE_FOR: Duration = Duration::from_secs(10);

/// What a call holds while it runs.
#[derive(Clone)]
pub(crate) struct Grant {
    pub principal: Arc<Principal>,
    /// Shared by all of a token's calls, so that its count tells whether any is open.
    revoked: Arc<CancellationToken>,
}

impl Grant {
    pub(crate) async fn until_revoked(self) -> Error {
        self.revoked.cancelled().await;
        NOT_VALID
    }
}

pub(super) struct CachedToken {
    pub grant: Grant,
    checked_at: Instant,
    used_at: Instant,
}

/// By the hash of the secret.
pub(super) type InUse = Mutex<HashMap<Digest, CachedToken>>;

#[derive(sqlx::FromRow)]
struct Presented {
    presented_hash: [u8; 32],
    #[sqlx(flatten)]
    token: TokenRow,
}

impl Tokens {
    pub(crate) async fn admit(&self, secret: &str) -> Result<Grant> {
        let (hash, now) = (Digest::of(secret), Instant::now());
        if let Some(token) = self.in_use().get_mut(&hash)
            && now < token.checked_at + CHECK_HOLDS_FOR
        {
            token.used_at = now;
            return Ok(token.grant.clone());
        }
        let principal = self.valid(&[hash]).await?.remove(&hash).ok_or(NOT_VALID)?;
        let mut in_use = self.in_use();
        let token = in_use.entry(hash).or_insert_with(|| CachedToken {
            grant: Grant {
                principal: Arc::new(principal),
                revoked: Arc::default(),
            },
            checked_at: now,
            used_at: now,
        });
        (token.checked_at, token.used_at) = (now, now);
        Ok(token.grant.clone())
    }

    /// Checks all the tokens in use with one query, again and again, until it is dropped.
    pub(crate) async fn maintain(self) {
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            if let Err(error) = self.check_again().await {
                tracing::debug!("cannot check the tokens in use: {error}");
            }
        }
    }

    async fn check_again(&self) -> Result<()> {
        self.evict(|_, token| {
            Arc::strong_count(&token.grant.revoked) == 1 && token.used_at.elapsed() > IN_USE_FOR
        });
        let (asked, now) = (
            Vec::from_iter(self.in_use().keys().copied()),
            Instant::now(),
        );
        if asked.is_empty() {
            return Ok(());
        }
        let valid = self.valid(&asked).await?;
        let ended: HashSet<_> = asked
            .iter()
            .filter(|hash| !valid.contains_key(hash))
            .collect();
        self.evict(|hash, _| ended.contains(hash));
        for (hash, token) in self.in_use().iter_mut() {
            if valid.contains_key(hash) {
                token.checked_at = now;
            }
        }
        Ok(())
    }

    async fn valid(&self, hashes: &[Digest]) -> Result<HashMap<Digest, Principal>> {
        let query = sqlx::query_as(sql!("token_check")).bind(column(hashes, |hash| hash.0));
        let rows: Vec<Presented> = query.fetch_all(&self.pool).await?;
        let entry = |row: Presented| Ok((Digest(row.presented_hash), row.token.into_principal()?));
        rows.into_iter().map(entry).collect()
    }

    /// Forgets the chosen tokens, and ends their calls.
    pub(super) fn evict(&self, chosen: impl Fn(&Digest, &CachedToken) -> bool) {
        for (_, token) in self.in_use().extract_if(|hash, token| chosen(hash, token)) {
            token.grant.revoked.cancel();
        }
    }

    fn in_use(&self) -> MutexGuard<'_, HashMap<Digest, CachedToken>> {
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
