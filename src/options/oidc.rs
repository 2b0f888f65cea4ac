//! A coordinator's single sign-on.

use std::path::PathBuf;
use std::time::Duration;

use kiln_client::{Error, Result};
use kiln_server::{GroupRole, OidcConfig};

use super::ranged::{RangeError, parse_within};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Single sign-on")]
pub(crate) struct OidcOptions {
    /// The OpenID Connect provider, exactly as it names itself
    #[arg(long, env = "KILN_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<String>,
    /// The farm's client id there
    #[arg(long, env = "KILN_OIDC_CLIENT_ID", value_name = "ID")]
    oidc_client_id: Option<String>,
    /// Its secret, if it has one
    #[arg(
        long,
        env = "KILN_OIDC_CLIENT_SECRET",
        value_name = "SECRET",
        hide_env_values = true
    )]
    oidc_client_secret: Option<String>,
    /// Where browsers reach the farm. Register URL/sign-in/callback with the provider
    #[arg(long, env = "KILN_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// The role that each group has, for the farm or a project; the group * is everyone
    #[arg(
        long,
        env = "KILN_OIDC_ROLES",
        value_name = "GROUP=[PROJECT:]ROLE,...",
        value_delimiter = ','
    )]
    oidc_roles: Vec<GroupRole>,
    /// The claim that lists a person's groups
    #[arg(
        long,
        env = "KILN_OIDC_GROUPS_CLAIM",
        value_name = "NAME",
        default_value = "groups"
    )]
    oidc_groups_claim: String,
    /// The scopes to ask for; some providers need `groups` too
    #[arg(
        long,
        env = "KILN_OIDC_SCOPES",
        value_name = "NAME,...",
        value_delimiter = ',',
        default_value = "profile,email"
    )]
    oidc_scopes: Vec<String>,
    /// How long a sign-in lasts, and so how long someone keeps the roles of a group that they left
    #[arg(long, env = "KILN_OIDC_LIFETIME", value_name = "DURATION", default_value = "12h", value_parser = lifetime)]
    oidc_lifetime: Duration,
    /// The authorities to trust for the provider, in PEM [default: the system's]
    #[arg(long, env = "KILN_OIDC_CA_CERT", value_name = "FILE")]
    oidc_ca_cert: Option<PathBuf>,
}

fn lifetime(text: &str) -> Result<Duration, RangeError> {
    let range = Duration::from_secs(1)..=Duration::from_secs(30 * 24 * 60 * 60);
    parse_within::<humantime::Duration, _>(text, range, "it must be from 1s to 30days")
}

impl OidcOptions {
    pub(crate) fn config(&self) -> Result<Option<OidcConfig>> {
        let text = |value: &Option<String>| {
            let trimmed = value.as_deref().map(str::trim);
            trimmed.filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let needed = [&self.oidc_issuer, &self.oidc_client_id, &self.public_url].map(text);
        let client_secret = text(&self.oidc_client_secret);
        let has_extras = client_secret.is_some() || self.oidc_ca_cert.is_some();
        let (issuer, client_id, public_url) = match (needed, self.oidc_roles.is_empty()) {
            ([None, None, None], true) if !has_extras => return Ok(None),
            ([Some(issuer), Some(id), Some(url)], false) => (issuer, id, url),
            _ => {
                return Err(Error::BadInput(
                    "single sign-on needs all of oidc_issuer, oidc_client_id, public_url and oidc_roles".into(),
                ));
            }
        };
        let read =
            |path: &PathBuf| std::fs::read(path).map_err(|error| Error::unreadable(path, &error));
        let scopes = self
            .oidc_scopes
            .iter()
            .flat_map(|names| names.split_whitespace());
        Ok(Some(OidcConfig {
            issuer,
            client_id,
            client_secret,
            public_url,
            scopes: scopes.map(str::to_owned).collect(),
            groups_claim: self.oidc_groups_claim.trim().to_owned(),
            roles: self.oidc_roles.clone(),
            lifetime: self.oidc_lifetime,
            authorities: self.oidc_ca_cert.as_ref().map(read).transpose()?,
        }))
    }
}
