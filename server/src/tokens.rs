//! Bearer tokens: making, listing, revoking and checking them. Only their hashes are stored.

pub(crate) mod links;
pub(crate) mod sessions;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kiln_proto::v1::{CreateTokenRequest, CreateTokenResponse, Role, Token};
use kiln_proto::{Digest, Invalid, TokenId, time};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::columns::{Time, column, timestamp};
use crate::database::Pool;
use crate::{Database, Error, Result};

/// How often the tokens in use are checked, and so how long a revocation takes to end their calls.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// How long a check admits new calls. It matters only when the next one is late.
const CHECK_HOLDS_FOR: Duration = Duration::from_secs(2);
/// A token that has had no call for this long is no longer checked.
const IN_USE_FOR: Duration = Duration::from_secs(10);

const SHORTEST_SECRET: usize = 32;

pub(crate) const NOT_VALID: Error = Error::Unauthenticated(
    "the token is unknown, expired or revoked; get one from `kiln token create`",
);

/// Whoever presented a valid token.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub token: TokenId,
    pub role: Role,
}

impl Caller {
    /// Whoever access control admitted to make this request.
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Result<Self> {
        let caller = request.extensions().get().copied();
        caller.ok_or_else(|| Error::Internal("the request bypassed access control".into()))
    }
}

/// What a call holds while it runs.
#[derive(Clone)]
pub(crate) struct Grant {
    pub caller: Caller,
    /// Shared by all of a token's calls, so that its count tells whether any is open.
    revoked: Arc<CancellationToken>,
}

impl Grant {
    pub(crate) async fn until_revoked(self) -> Error {
        self.revoked.cancelled().await;
        NOT_VALID
    }
}

struct CachedToken {
    grant: Grant,
    checked_at: Instant,
    used_at: Instant,
}

#[derive(Clone)]
pub struct Tokens {
    pool: Pool,
    /// By the hash of the secret.
    in_use: Arc<Mutex<HashMap<Digest, CachedToken>>>,
}

#[derive(sqlx::FromRow)]
struct TokenRow {
    id: Uuid,
    name: String,
    role: String,
    created_at: Time,
    expires_at: Option<Time>,
    revoked_at: Option<Time>,
}

impl TokenRow {
    fn into_token(self) -> Result<Token> {
        Ok(Token {
            id: self.id.to_string(),
            name: self.name,
            role: self.role.parse::<Role>()?.into(),
            created_at: Some(timestamp(self.created_at)),
            expires_at: self.expires_at.map(timestamp),
            revoked_at: self.revoked_at.map(timestamp),
        })
    }
}

/// With 256 random bits there is nothing to guess, so a fast hash is enough to store it by.
fn new_secret(prefix: &str) -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)
        .map_err(|error| Error::Internal(format!("no random numbers: {error}")))?;
    Ok(format!("{prefix}{}", hex::encode(random)))
}

impl Tokens {
    pub fn new(database: &Database) -> Self {
        Self {
            pool: database.pool.clone(),
            in_use: Arc::default(),
        }
    }

    pub async fn create(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse> {
        request.validate()?;
        let secret = new_secret("kiln_")?;
        let row: TokenRow = sqlx::query_as(sql!("token_create"))
            .bind(TokenId::generate().0)
            .bind(Digest::of(&secret).0)
            .bind(&request.name)
            .bind(request.role().to_string())
            .bind(
                request
                    .lifetime
                    .map(|d| time::from_wire(Some(d)).as_secs_f64()),
            )
            .fetch_one(&self.pool)
            .await?;
        let token = Some(row.into_token()?);
        Ok(CreateTokenResponse { token, secret })
    }

    /// Makes a token of a secret that the operator chose, unless that has been done.
    pub async fn adopt(&self, role: Role, secret: &str) -> Result<()> {
        let refuse = |problem: &str| Err(Invalid::new(format!("{role}_token"), problem).into());
        let plain = secret.bytes().all(|byte| byte.is_ascii_graphic());
        let reserved = sessions::is_session(secret) || links::is_link(secret);
        if secret.len() < SHORTEST_SECRET || !plain || reserved {
            return refuse("must be 32 or more random characters, as from `openssl rand -hex 32`");
        }
        let (known, good): (String, bool) = sqlx::query_as(sql!("token_adopt"))
            .bind(TokenId::generate().0)
            .bind(Digest::of(secret).0)
            .bind(role.to_string())
            .fetch_one(&self.pool)
            .await?;
        match (known.parse() == Ok(role), good) {
            (false, _) => refuse(&format!(
                "is already a token with the role {known}; give each role its own"
            )),
            (true, false) => refuse("has been revoked; replace it with a new one"),
            (true, true) => Ok(()),
        }
    }

    pub async fn list(&self) -> Result<Vec<Token>> {
        let rows = sqlx::query_as(sql!("tokens_list"))
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter().map(TokenRow::into_token).collect()
    }

    pub async fn revoke(&self, id: TokenId) -> Result<()> {
        let query = sqlx::query(sql!("token_revoke")).bind(id.0);
        if query.execute(&self.pool).await?.rows_affected() == 0 {
            return Err(Error::NotFound(format!(
                "token {id}; see `kiln token list`"
            )));
        }
        self.evict(|_, token| token.grant.caller.token == id);
        Ok(())
    }

    pub async fn authenticate(&self, secret: &str) -> Result<Caller> {
        Ok(self.admit(secret).await?.caller)
    }

    pub(crate) async fn admit(&self, secret: &str) -> Result<Grant> {
        let (hash, now) = (Digest::of(secret), Instant::now());
        if let Some(token) = self.in_use().get_mut(&hash)
            && now < token.checked_at + CHECK_HOLDS_FOR
        {
            token.used_at = now;
            return Ok(token.grant.clone());
        }
        let caller = *self.valid(&[hash]).await?.get(&hash).ok_or(NOT_VALID)?;
        let mut in_use = self.in_use();
        let token = in_use.entry(hash).or_insert_with(|| CachedToken {
            grant: Grant {
                caller,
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

    async fn valid(&self, hashes: &[Digest]) -> Result<HashMap<Digest, Caller>> {
        let query = sqlx::query_as(sql!("token_check")).bind(column(hashes, |hash| hash.0));
        let rows: Vec<([u8; 32], Uuid, String)> = query.fetch_all(&self.pool).await?;
        let entry = |(hash, id, role): (_, _, String)| {
            let (token, role) = (TokenId(id), role.parse()?);
            Ok((Digest(hash), Caller { token, role }))
        };
        rows.into_iter().map(entry).collect()
    }

    /// Forgets the chosen tokens, and ends their calls.
    fn evict(&self, chosen: impl Fn(&Digest, &CachedToken) -> bool) {
        for (_, token) in self.in_use().extract_if(|hash, token| chosen(hash, token)) {
            token.grant.revoked.cancel();
        }
    }

    fn in_use(&self) -> MutexGuard<'_, HashMap<Digest, CachedToken>> {
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
