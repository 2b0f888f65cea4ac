//! Bearer tokens: making, listing, revoking and checking them. Only their hashes are stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kiln_proto::v1::{CreateTokenRequest, CreateTokenResponse, Role, Token};
use kiln_proto::{Digest, TokenId, time};
use sqlx::PgPool;
use uuid::Uuid;

use crate::columns::{Time, timestamp};
use crate::{Database, Error, Result};

/// How long a check is remembered, and so how long a revocation takes to reach other coordinators.
const REMEMBERED_FOR: Duration = Duration::from_secs(1);

/// Whoever presented a valid token.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub token: TokenId,
    pub role: Role,
}

#[derive(Clone)]
pub struct Tokens {
    pool: PgPool,
    checked: Arc<Mutex<HashMap<Digest, (Caller, Instant)>>>,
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

impl Tokens {
    pub fn new(database: &Database) -> Self {
        Self {
            pool: database.pool.clone(),
            checked: Arc::default(),
        }
    }

    pub async fn create(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse> {
        request.validate()?;
        // With 256 random bits there is nothing to guess, so a fast hash is enough.
        let mut random = [0; 32];
        getrandom::fill(&mut random)
            .map_err(|error| Error::Internal(format!("no random numbers: {error}")))?;
        let secret = format!("kiln_{}", hex::encode(random));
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
        self.checked().retain(|_, (caller, _)| caller.token != id);
        Ok(())
    }

    pub async fn authenticate(&self, secret: &str) -> Result<Caller> {
        let hash = Digest::of(secret);
        let now = Instant::now();
        if let Some(&(caller, until)) = self.checked().get(&hash)
            && now < until
        {
            return Ok(caller);
        }
        let query = sqlx::query_as(sql!("token_check")).bind(hash.0);
        let row: Option<(Uuid, String)> = query.fetch_optional(&self.pool).await?;
        let (id, role) = row.ok_or(Error::Unauthenticated(
            "the token is unknown, expired or revoked; get one from `kiln token create`",
        ))?;
        let caller = Caller {
            token: TokenId(id),
            role: role.parse()?,
        };
        self.checked().insert(hash, (caller, now + REMEMBERED_FOR));
        Ok(caller)
    }

    fn checked(&self) -> MutexGuard<'_, HashMap<Digest, (Caller, Instant)>> {
        self.checked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
