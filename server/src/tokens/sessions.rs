//! Sessions, which stand for a token in a browser. A cookie goes to every port of its host, so it
//! never holds the token itself, and a session works for the dashboard and REST alone.

use std::time::Duration;

use kiln_proto::Digest;

use super::links::is_link;
use super::{NOT_VALID, Tokens, new_secret};
use crate::Result;

const PREFIX: &str = "kiln_session_";
pub(crate) const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) fn is_session(secret: &str) -> bool {
    secret.starts_with(PREFIX)
}

impl Tokens {
    /// A new session's secret, for a token or a link. A session gives none, and so cannot be extended.
    pub(crate) async fn open_session(&self, secret: &str) -> Result<String> {
        if is_session(secret) {
            return Err(NOT_VALID);
        }
        let token = match is_link(secret) {
            true => self.use_link(secret).await?,
            false => self.admit(secret).await?.principal.id,
        };
        let session = new_secret(PREFIX)?;
        sqlx::query(sql!("session_open"))
            .bind(Digest::of(&session).0)
            .bind(token.0)
            .bind(LIFETIME.as_secs_f64())
            .execute(&self.pool)
            .await?;
        Ok(session)
    }

    pub(crate) async fn close_session(&self, session: &str) -> Result<()> {
        let closed = Digest::of(session);
        let query = sqlx::query(sql!("session_close")).bind(closed.0);
        query.execute(&self.pool).await?;
        self.evict(|hash, _| *hash == closed);
        Ok(())
    }
}
