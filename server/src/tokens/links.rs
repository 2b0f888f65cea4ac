//! Sign-in links. A link ends up in a terminal and a browser's history, so it works only once and
//! only soon, and for nothing but opening a session.

use std::time::Duration;

use kiln_proto::v1::CreateSignInLinkResponse;
use kiln_proto::{Digest, TokenId, time};

use super::{NOT_VALID, Tokens, new_secret};
use crate::Result;

const PREFIX: &str = "kiln_link_";
const LIFETIME: Duration = Duration::from_secs(10 * 60);

pub(crate) fn is_link(secret: &str) -> bool {
    secret.starts_with(PREFIX)
}

impl Tokens {
    pub(crate) async fn create_link(&self, token: TokenId) -> Result<CreateSignInLinkResponse> {
        let secret = new_secret(PREFIX)?;
        sqlx::query(sql!("sign_in_link_create"))
            .bind(Digest::of(&secret).0)
            .bind(token.0)
            .bind(LIFETIME.as_secs_f64())
            .execute(&self.pool)
            .await?;
        Ok(CreateSignInLinkResponse {
            // A browser sends a fragment to no server.
            path: format!("/sign-in#{secret}"),
            lifetime: Some(time::to_wire(LIFETIME)),
        })
    }

    /// Uses the link up, and returns the token that it stood for.
    pub(super) async fn use_link(&self, secret: &str) -> Result<TokenId> {
        let query = sqlx::query_scalar(sql!("sign_in_link_use")).bind(Digest::of(secret).0);
        let token = query.fetch_optional(&self.pool).await?;
        token.map(TokenId).ok_or(NOT_VALID)
    }
}
