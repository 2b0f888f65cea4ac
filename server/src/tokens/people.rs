//! People's sign-ins. Each is a token with the person's name and roles, which soon expires.
//!
//! A program signs in by making up a secret, and having a signed-in person approve its hash. So
//! nothing is stored before that person has acted, and the secret never passes through a browser.

use std::time::{Duration, SystemTime};

use kiln_proto::{Digest, Invalid, Roles};

use super::{Expiry, NewToken, Tokens, new_secret};
use crate::{Caller, Error, Result};

/// Someone for whom the identity provider vouches.
pub(crate) struct Person {
    pub subject: String,
    pub name: String,
    pub roles: Roles,
}

/// What the program shows, and the person types. It keeps a link from being approved at one click.
pub(crate) fn login_code(secret_hash: Digest) -> String {
    let hex = Digest::of(secret_hash.0).to_string().to_uppercase();
    format!("{}-{}", &hex[..4], &hex[4..8])
}

fn not_a_person() -> Error {
    Error::Precondition("this is for a person's single sign-on, and not for a token".into())
}

impl Tokens {
    /// Returns the secret of a browser's session.
    pub(crate) async fn sign_in(&self, person: &Person, lifetime: Duration) -> Result<String> {
        let secret = new_secret("kiln_")?;
        let new = NewToken {
            secret_hash: Digest::of(&secret),
            name: &person.name,
            roles: &person.roles,
            subject: &person.subject,
            expiry: Expiry::After(Some(lifetime)),
        };
        self.insert(new, None).await?;
        self.open_session(&secret).await
    }

    /// The new sign-in ends when the caller's does, so that none can be extended without the provider.
    pub(crate) async fn approve_login(
        &self,
        caller: &Caller,
        hash: Digest,
        code: &str,
    ) -> Result<()> {
        let person = &caller.principal;
        let end = person.token.expires_at.filter(|_| person.is_person());
        let end = end.and_then(|end| SystemTime::try_from(end).ok());
        let end = end.ok_or_else(not_a_person)?;
        let plain = |code: &str| code.to_uppercase().replace(['-', ' '], "");
        if plain(code) != plain(&login_code(hash)) {
            return Err(
                Invalid::new("the code", "is not the one that `kiln login` printed").into(),
            );
        }
        let new = NewToken {
            secret_hash: hash,
            name: &person.token.name,
            roles: &person.roles,
            subject: &person.token.subject,
            expiry: Expiry::At(end.into()),
        };
        let used = || Error::Precondition("that link has been used; run `kiln login` again".into());
        self.insert(new, None).await?.map(drop).ok_or_else(used)
    }

    pub(crate) async fn log_out(&self, caller: &Caller) -> Result<()> {
        match caller.principal.is_person() {
            true => self.end(caller, caller.token(), None).await,
            false => Err(not_a_person()),
        }
    }
}
