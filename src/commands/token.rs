//! `kiln token`. It goes through a coordinator, or straight to the database when it is given one,
//! which is how a new farm gets its first admin.

use std::time::SystemTime;

use kiln_cli::terminal::Output;
use kiln_cli::text;
use kiln_client::{Client, Error, Result};
use kiln_proto::v1::{CreateTokenRequest, CreateTokenResponse, Role, Token};
use kiln_proto::{TokenId, time};
use kiln_server::Tokens;
use serde_json::{Value, json};

use super::from_server;
use crate::farm::with_farm;
use crate::options::DatabaseOptions;
use crate::options::Globals;
use crate::settings::is_flag;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    database: DatabaseOptions,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Create a token and print it. It cannot be shown again
    Create {
        /// One of viewer, submitter, worker and admin
        #[arg(long)]
        role: Role,
        /// Who or what it is for
        #[arg(long, default_value = "", hide_default_value = true)]
        name: String,
        /// How long it lasts [default: for ever]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<humantime::Duration>,
    },
    /// List tokens, without their secrets
    List,
    /// Make a token useless
    Revoke {
        /// The token's id, from `kiln token list`
        id: TokenId,
    },
}

enum TokenStore<'a> {
    Database(Tokens),
    Coordinator(&'a Client),
}

impl Args {
    pub(crate) async fn execute(self, globals: &Globals) -> Result<()> {
        let output = globals.output();
        // They may be different farms, so a flag decides before a variable or the file does.
        let through_coordinator =
            match (is_flag(globals, "server"), is_flag(globals, "database_url")) {
                (true, true) => {
                    return Err(Error::BadInput(
                        "give either --server or --database-url, not both".into(),
                    ));
                }
                (flag, _) => flag || self.database.database_url.is_none(),
            };
        if through_coordinator {
            let run = async |client: &Client| {
                self.command
                    .execute(TokenStore::Coordinator(client), output)
                    .await
            };
            return with_farm(globals, false, run).await;
        }
        let database = self.database.connect().await?;
        database.check_schema().await.map_err(from_server)?;
        self.command
            .execute(TokenStore::Database(Tokens::new(&database)), output)
            .await
    }
}

impl Command {
    async fn execute(self, store: TokenStore<'_>, output: Output) -> Result<()> {
        match self {
            Self::Create {
                role,
                name,
                expires_in,
            } => {
                super::make_stdout_private()?;
                let lifetime = expires_in.map(|lifetime| time::to_wire(lifetime.into()));
                let created = store
                    .create(CreateTokenRequest {
                        name,
                        role: role.into(),
                        lifetime,
                    })
                    .await?;
                let mut value = to_json(&created.token.unwrap_or_default());
                value["token"] = created.secret.as_str().into();
                output.print(|| value, || created.secret)
            }
            Self::List => {
                let tokens = store.list().await?;
                let titles = [
                    "ID", "ROLE", "NAME", "STATE", "CREATED", "EXPIRES", "REVOKED",
                ];
                output.print(
                    || tokens.iter().map(to_json).collect(),
                    || text::titled_table(titles, tokens.iter().map(to_row)),
                )
            }
            Self::Revoke { id } => {
                store.revoke(id).await?;
                output.print(
                    || json!({ "id": id.to_string() }),
                    || format!("token {id} is revoked"),
                )
            }
        }
    }
}

impl TokenStore<'_> {
    async fn create(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse> {
        match self {
            Self::Database(tokens) => tokens.create(request).await.map_err(from_server),
            Self::Coordinator(client) => client.create_token(request).await,
        }
    }

    async fn list(&self) -> Result<Vec<Token>> {
        match self {
            Self::Database(tokens) => tokens.list().await.map_err(from_server),
            Self::Coordinator(client) => client.tokens().await,
        }
    }

    async fn revoke(&self, id: TokenId) -> Result<()> {
        match self {
            Self::Database(tokens) => tokens.revoke(id).await.map_err(from_server),
            Self::Coordinator(client) => client.revoke_token(id).await,
        }
    }
}

fn state(token: &Token) -> &'static str {
    let expiry = token
        .expires_at
        .and_then(|time| SystemTime::try_from(time).ok());
    match token.revoked_at {
        Some(_) => "revoked",
        None if expiry.is_some_and(|time| time <= SystemTime::now()) => "expired",
        None => "active",
    }
}

fn to_json(token: &Token) -> Value {
    json!({
        "id": token.id,
        "role": token.role().to_string(),
        "name": token.name,
        "state": state(token),
        "created_at": token.created_at.map(text::timestamp),
        "expires_at": token.expires_at.map(text::timestamp),
        "revoked_at": token.revoked_at.map(text::timestamp),
    })
}

fn to_row(token: &Token) -> [String; 7] {
    let [created, expires, revoked] =
        [token.created_at, token.expires_at, token.revoked_at].map(text::moment);
    [
        token.id.clone(),
        token.role().to_string(),
        token.name.clone(),
        state(token).to_owned(),
        created,
        expires,
        revoked,
    ]
}
