//! Bearer tokens: making, listing and revoking them. Only their hashes are stored.

mod checks;
pub(crate) mod links;
mod people;
pub(crate) mod sessions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kiln_proto::v1::{AuditAction, CreateTokenRequest, CreateTokenResponse, Role, Token};
use kiln_proto::{Digest, Invalid, Roles, TokenId, time};
use sqlx::types::Json;
use uuid::Uuid;

use crate::access::{Principal, Scope};
use crate::audit::Event;
use crate::columns::{Time, non_empty, timestamp};
use crate::database::{Pool, Purpose};
use crate::{Caller, Database, Error, Result, projects};
pub(crate) use checks::Grant;
pub(crate) use people::{Person, login_code};

const SHORTEST_SECRET: usize = 32;

pub(crate) const NOT_VALID: Error = Error::Unauthenticated(
    "the token is unknown, expired or revoked; get one from `kiln token create` or `kiln login`",
);

#[derive(Clone)]
pub struct Tokens {
    pool: Pool,
    in_use: Arc<checks::InUse>,
}

#[derive(sqlx::FromRow)]
struct TokenRow {
    id: Uuid,
    name: String,
    role: Option<String>,
    project_roles: Json<BTreeMap<String, String>>,
    subject: Option<String>,
    created_at: Time,
    expires_at: Option<Time>,
    revoked_at: Option<Time>,
}

impl TokenRow {
    fn into_principal(self) -> Result<Principal> {
        let entry = |(name, role): (&String, &String)| Ok((name.parse()?, role.parse()?));
        let roles = Roles {
            farm: self.role.as_deref().map(str::parse).transpose()?,
            projects: (self.project_roles.iter().map(entry)).collect::<Result<_>>()?,
        };
        let token = Token {
            id: self.id.to_string(),
            name: self.name,
            role: roles.farm.unwrap_or_default().into(),
            project_roles: roles.to_wire(),
            subject: self.subject.unwrap_or_default(),
            created_at: Some(timestamp(self.created_at)),
            expires_at: self.expires_at.map(timestamp),
            revoked_at: self.revoked_at.map(timestamp),
        };
        let id = TokenId(self.id);
        Ok(Principal { id, token, roles })
    }
}

struct NewToken<'a> {
    secret_hash: Digest,
    name: &'a str,
    roles: &'a Roles,
    /// Empty, unless it is a person's.
    subject: &'a str,
    expiry: Expiry,
}

enum Expiry {
    After(Option<Duration>),
    At(Time),
}

/// With 256 random bits there is nothing to guess, so a fast hash is enough to store it by.
pub fn new_secret(prefix: &str) -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)
        .map_err(|error| Error::Internal(format!("no random numbers: {error}")))?;
    Ok(format!("{prefix}{}", hex::encode(random)))
}

/// Whether an admin of `scope` has all the rights that `roles` give.
fn covers(scope: &Scope, roles: &Roles) -> bool {
    *scope == Scope::Farm || roles.farm.is_none() && roles.projects.keys().all(|it| scope.has(it))
}

fn event(action: AuditAction, about: &Principal) -> Event<'_> {
    let (roles, name) = (&about.roles, &about.token.name);
    let projects = roles.projects.keys().filter(|_| roles.farm.is_none());
    let detail = non_empty(name).map_or(roles.to_string(), |name| format!("{name} ({roles})"));
    Event::new(action, about.id).within(projects).detail(detail)
}

impl Tokens {
    pub fn new(database: &Database) -> Self {
        Self {
            pool: database.pool.clone(),
            in_use: Arc::default(),
        }
    }

    pub async fn create(
        &self,
        caller: &Caller,
        request: CreateTokenRequest,
    ) -> Result<CreateTokenResponse> {
        let roles = request.checked_roles()?;
        if !covers(&caller.scope, &roles) {
            let projects = caller.scope.names().unwrap_or_default().join(", ");
            return Err(Error::Denied(format!(
                "this call can give roles only in {projects}; name the token's project with --project"
            )));
        }
        let secret = new_secret("kiln_")?;
        let new = NewToken {
            secret_hash: Digest::of(&secret),
            name: &request.name,
            roles: &roles,
            subject: "",
            expiry: Expiry::After(request.lifetime.map(|it| time::from_wire(Some(it)))),
        };
        let created = self.insert(new, Some(caller.token())).await?;
        let token = created.map(|created| created.token);
        Ok(CreateTokenResponse { token, secret })
    }

    /// Also creates the projects that it names. Without `by`, a person is signing in. Returns
    /// nothing if the secret is known already.
    async fn insert(&self, new: NewToken<'_>, by: Option<TokenId>) -> Result<Option<Principal>> {
        let projects = new.roles.projects.iter();
        let projects = projects.map(|(name, role)| (name.as_str(), role.to_string()));
        let (lifetime, end) = match new.expiry {
            Expiry::After(lifetime) => (lifetime, None),
            Expiry::At(end) => (None, Some(end)),
        };
        let query = sqlx::query_as::<_, TokenRow>(sql!("token_create"))
            .bind(TokenId::generate().0)
            .bind(new.secret_hash.0)
            .bind(new.name)
            .bind(new.roles.farm.map(|role| role.to_string()))
            .bind(Json(BTreeMap::from_iter(projects)))
            .bind(non_empty(new.subject))
            .bind(lifetime.map(|lifetime| lifetime.as_secs_f64()))
            .bind(end);
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        let Some(row) = query.fetch_optional(&mut *transaction).await? else {
            return Ok(None);
        };
        let created = row.into_principal()?;
        let action = by.map_or(AuditAction::SignIn, |_| AuditAction::CreateToken);
        let by = by.unwrap_or(created.id);
        for project in new.roles.projects.keys() {
            projects::ensure(&mut transaction, project, by).await?;
        }
        (event(action, &created).record(by, &mut *transaction)).await?;
        transaction.commit().await?;
        Ok(Some(created))
    }

    /// Makes a token for the whole farm of a secret that the operator chose, unless that has been done.
    pub async fn adopt(&self, role: Role, secret: &str) -> Result<()> {
        let refuse = |problem: &str| Err(Invalid::new(format!("{role}_token"), problem).into());
        let plain = secret.bytes().all(|byte| byte.is_ascii_graphic());
        let reserved = sessions::is_session(secret) || links::is_link(secret);
        if secret.len() < SHORTEST_SECRET || !plain || reserved {
            return refuse("must be 32 or more random characters, as from `openssl rand -hex 32`");
        }
        let roles = Roles {
            farm: Some(role),
            ..Roles::default()
        };
        let new = NewToken {
            secret_hash: Digest::of(secret),
            name: "given to kiln migrate",
            roles: &roles,
            subject: "",
            expiry: Expiry::After(None),
        };
        let by = Caller::with_database_access(None).token();
        self.insert(new, Some(by)).await?;
        let query = sqlx::query_as::<_, TokenRow>(sql!("token_by_hash")).bind(Digest::of(secret).0);
        let known = query.fetch_one(&self.pool).await?.into_principal()?;
        match known.token.revoked_at {
            _ if known.roles != roles => refuse(&format!(
                "is already a token with the role {}; give each role its own",
                known.roles
            )),
            Some(_) => refuse("has been revoked; replace it with a new one"),
            None => Ok(()),
        }
    }

    pub async fn list(&self, caller: &Caller) -> Result<Vec<Token>> {
        let query = sqlx::query_as::<_, TokenRow>(sql!("tokens_list"));
        let mut tokens = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            let listed = row.into_principal()?;
            tokens.extend(covers(&caller.scope, &listed.roles).then_some(listed.token));
        }
        Ok(tokens)
    }

    pub async fn revoke(&self, caller: &Caller, id: TokenId) -> Result<()> {
        let query = sqlx::query_as::<_, TokenRow>(sql!("token_get")).bind(id.0);
        let found = query.fetch_optional(&self.pool).await?;
        let found = found.map(TokenRow::into_principal).transpose()?;
        let found = found.filter(|found| covers(&caller.scope, &found.roles));
        let found =
            found.ok_or_else(|| Error::NotFound(format!("token {id}; see `kiln token list`")))?;
        self.end(caller, id, non_empty(&found.token.subject)).await
    }

    /// Revokes a token, and the other sign-ins of `subject` that the caller may.
    async fn end(&self, caller: &Caller, id: TokenId, subject: Option<&str>) -> Result<()> {
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        let query = sqlx::query_as::<_, TokenRow>(sql!("token_revoke"))
            .bind(id.0)
            .bind(subject)
            .bind(caller.scope.names());
        let mut ended = vec![id];
        for row in query.fetch_all(&mut *transaction).await? {
            let revoked = row.into_principal()?;
            let event = event(AuditAction::RevokeToken, &revoked);
            event.record(caller.token(), &mut *transaction).await?;
            ended.push(revoked.id);
        }
        transaction.commit().await?;
        // A call that ends its own token is left to finish, until the next check.
        ended.retain(|id| *id != caller.token());
        self.evict(|_, token| ended.contains(&token.grant.principal.id));
        Ok(())
    }

    pub async fn is_valid(&self, secret: &str) -> bool {
        self.admit(secret).await.is_ok()
    }
}
