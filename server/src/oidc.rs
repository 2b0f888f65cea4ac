//! Single sign-on through an OpenID Connect provider, by the authorization code flow with PKCE.
//!
//! A coordinator keeps nothing between a sign-in's two steps, so any other can finish it. It reads
//! the provider's settings and keys at each step, and so starts without it and follows a new key.

mod groups;
mod http;

use std::collections::BTreeMap;
use std::time::Duration;

use kiln_proto::{Invalid, is_local_host};
use openidconnect::core::{self, CoreAuthenticationFlow, CoreGenderClaim, CoreProviderMetadata};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, Client, ClientId, ClientSecret, CsrfToken,
    EmptyExtraTokenFields, EndUserEmail, EndUserUsername, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, IdTokenFields, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, StandardErrorResponse,
    StandardTokenResponse, TokenResponse, UserInfoClaims, url::Url,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tokens::Person;
use crate::web::Query;
use crate::{Error, Result};
pub use groups::GroupRole;
use http::Http;

pub(crate) const START: &str = "/sign-in/oidc";
pub(crate) const CALLBACK: &str = "/sign-in/callback";

#[derive(Clone)]
pub struct OidcConfig {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Where browsers reach the farm.
    pub public_url: String,
    /// Besides `openid`.
    pub scopes: Vec<String>,
    pub groups_claim: String,
    pub roles: Vec<GroupRole>,
    /// Of a sign-in, and so how long a change of groups may take to count.
    pub lifetime: Duration,
    /// The only authorities to trust for the provider, in PEM. Without them, the system's.
    pub authorities: Option<Vec<u8>>,
}

/// The claims that the standard does not name, among which are the groups.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct OtherClaims(BTreeMap<String, Value>);

impl AdditionalClaims for OtherClaims {}

type IdFields = IdTokenFields<
    OtherClaims,
    EmptyExtraTokenFields,
    CoreGenderClaim,
    core::CoreJweContentEncryptionAlgorithm,
    core::CoreJwsSigningAlgorithm,
>;

/// `CoreClient`, but for its claims.
type RelyingParty = Client<
    OtherClaims,
    core::CoreAuthDisplay,
    CoreGenderClaim,
    core::CoreJweContentEncryptionAlgorithm,
    core::CoreJsonWebKey,
    core::CoreAuthPrompt,
    StandardErrorResponse<core::CoreErrorResponseType>,
    StandardTokenResponse<IdFields, core::CoreTokenType>,
    core::CoreTokenIntrospectionResponse,
    core::CoreRevocableToken,
    core::CoreRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// What the browser must bring back, for the sign-in to be the one that it began.
pub(crate) struct Pending {
    pub state: String,
    pub nonce: String,
    pub verifier: String,
}

pub(crate) struct Provider {
    config: OidcConfig,
    issuer: IssuerUrl,
    public_url: Url,
    http: Http,
}

fn secure_url(field: &str, text: &str) -> Result<Url, Invalid> {
    let is_secure = |url: &Url| match url.scheme() {
        "https" => true,
        scheme => scheme == "http" && url.host_str().is_some_and(is_local_host),
    };
    let url = Url::parse(text).ok().filter(is_secure);
    url.ok_or_else(|| Invalid::new(field, "must be an https:// URL, or http:// on this machine"))
}

/// With its causes, which the crates' messages leave out.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(chain.map(|error| format!("{:.300}", error.to_string()))).join(": ")
}

impl Provider {
    pub(crate) fn new(config: OidcConfig) -> Result<Self> {
        secure_url("oidc_issuer", &config.issuer)?;
        let issuer = IssuerUrl::new(config.issuer.clone());
        let issuer = issuer.map_err(|error| Invalid::new("oidc_issuer", error.to_string()))?;
        let public_url = secure_url("public_url", &config.public_url)?;
        if public_url.as_str().trim_end_matches('/') != public_url.origin().ascii_serialization() {
            return Err(
                Invalid::new("public_url", "must have nothing after its host and port").into(),
            );
        }
        Ok(Self {
            http: Http::new(config.authorities.as_deref())?,
            config,
            issuer,
            public_url,
        })
    }

    pub(crate) fn lifetime(&self) -> Duration {
        self.config.lifetime
    }

    pub(crate) fn is_https(&self) -> bool {
        self.public_url.scheme() == "https"
    }

    fn own_url(&self, path: &str) -> Url {
        let mut url = self.public_url.clone();
        url.set_path(path);
        url
    }

    /// Where a sign-in starts that leads to the page `next`.
    pub(crate) fn sign_in_url(&self, next: &str) -> String {
        format!(
            "{}{}",
            self.own_url(START),
            Query::default().with("next", next)
        )
    }

    /// The provider's page to send the browser to.
    pub(crate) async fn begin(&self) -> Result<(String, Pending)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let scopes = self.config.scopes.iter().filter(|name| *name != "openid");
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let (url, state, nonce) = (self.discover().await?)
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(scopes.cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let pending = Pending {
            state: state.into_secret(),
            nonce: nonce.secret().clone(),
            verifier: verifier.into_secret(),
        };
        Ok((url.into(), pending))
    }

    pub(crate) async fn finish(&self, pending: Pending, code: &str) -> Result<Person> {
        let client = self.discover().await?;
        let refused = |cause: String| Error::Denied(format!("the sign-in failed: {cause}"));
        let exchange = client.exchange_code(AuthorizationCode::new(code.into()));
        let exchange = exchange.map_err(|error| Error::Provider(explain(&error)))?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(pending.verifier));
        let answer = exchange
            .request_async(&self.http)
            .await
            .map_err(|error| match error {
                RequestTokenError::ServerResponse(answer) => {
                    refused(format!("the provider answered {answer}"))
                }
                other => Error::Provider(format!("gives no token: {}", explain(&other))),
            })?;
        let id_token = answer
            .id_token()
            .ok_or_else(|| refused("there is no ID token".into()))?;
        let claims = id_token.claims(&client.id_token_verifier(), &Nonce::new(pending.nonce));
        let claims = claims
            .map_err(|error| refused(format!("the ID token is not valid: {}", explain(&error))))?;

        let claim = &self.config.groups_claim;
        let (mut name, mut groups) = (
            name_in(
                claims.email(),
                claims.email_verified(),
                claims.preferred_username(),
            ),
            groups::named(claim, &claims.additional_claims().0),
        );
        // Some providers keep all but the subject out of the ID token.
        let subject = claims.subject();
        if (name.is_none() || groups.is_none())
            && let Ok(request) =
                client.user_info(answer.access_token().clone(), Some(subject.clone()))
        {
            let unknown = |error| {
                Error::Provider(format!("does not describe the person: {}", explain(&error)))
            };
            let info: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request_async(&self.http).await.map_err(unknown)?;
            name = name.or_else(|| {
                name_in(
                    info.email(),
                    info.email_verified(),
                    info.preferred_username(),
                )
            });
            groups = groups.or_else(|| groups::named(claim, &info.additional_claims().0));
        }
        let name = plain(name.as_deref().unwrap_or(subject));
        let roles = groups::roles(&self.config.roles, groups.as_deref().unwrap_or_default());
        if roles.is_empty() {
            let cause = match groups {
                Some(_) => "no group of theirs is in its oidc_roles".to_owned(),
                None => format!(
                    "the provider sent no claim {claim:?}; check oidc_groups_claim and oidc_scopes"
                ),
            };
            return Err(Error::Denied(format!(
                "{name} has no role on this farm: {cause}"
            )));
        }
        let subject = plain(subject);
        Ok(Person {
            subject,
            name,
            roles,
        })
    }

    async fn discover(&self) -> Result<RelyingParty> {
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
        let metadata = metadata.map_err(|error| {
            Error::Provider(format!(
                "cannot be used: {}; check oidc_issuer",
                explain(&error)
            ))
        })?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let auth = match methods
            .is_none_or(|all| all.contains(&core::CoreClientAuthMethod::ClientSecretBasic))
        {
            true => AuthType::BasicAuth,
            false => AuthType::RequestBody,
        };
        let (id, secret) = (
            self.config.client_id.clone(),
            self.config.client_secret.clone(),
        );
        let client = Client::from_provider_metadata(
            metadata,
            ClientId::new(id),
            secret.map(ClientSecret::new),
        );
        Ok(client
            .set_auth_type(auth)
            .set_redirect_uri(RedirectUrl::from_url(self.own_url(CALLBACK))))
    }
}

/// An address that the provider says it has not verified could be anyone's.
fn name_in(
    email: Option<&EndUserEmail>,
    verified: Option<bool>,
    username: Option<&EndUserUsername>,
) -> Option<String> {
    let email = email.filter(|_| verified != Some(false));
    let email = email.map(|email| email.to_string());
    email.or_else(|| username.map(|name| name.to_string()))
}

fn plain(text: &str) -> String {
    format!("{text:.255}").replace(char::is_control, " ")
}
