//! `kiln token`. It goes through a coordinator, or straight to the database when it is given one,
//! which is how a new farm gets its first admin.

use std::time::SystemTime;

use kiln_cli::terminal::note;
use kiln_cli::text;
use kiln_client::{Client, Error, Result};
use kiln_proto::v1::{CreateTokenRequest, CreateTokenResponse, Role, Token};
use kiln_proto::{ProjectName, Roles, TokenId, time};
use kiln_server::{Caller, Tokens};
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
        /// One of viewer, submitter, worker and admin: for the whole farm, or with --project for that
        /// project alone, which is created if it is new
        #[arg(long)]
        role: Role,
        /// A role in a further project; repeatable
        #[arg(long, value_name = "PROJECT:ROLE", value_parser = project_role)]
        also: Vec<(ProjectName, Role)>,
        /// Who or what it is for
        #[arg(long, default_value = "", hide_default_value = true)]
        name: String,
        /// How long it lasts [default: for ever]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<humantime::Duration>,
    },
    /// List tokens, without their secrets
    List,
    /// Make a token useless, or end all of a person's sign-ins
    Revoke {
        /// The token's id, from `kiln token list`
        id: TokenId,
    },
}

fn project_role(text: &str) -> Result<(ProjectName, Role)> {
    let malformed = || Error::BadInput("write PROJECT:ROLE, as in vision:viewer".into());
    let (project, role) = text.split_once(':').ok_or_else(malformed)?;
    Ok((project.parse()?, role.parse()?))
}

enum TokenStore {
    Database(Tokens, Caller),
    Coordinator(Box<Client>),
}

impl Args {
    pub(crate) async fn execute(self, globals: &Globals) -> Result<()> {
        // A new token's project may not exist yet.
        let is_create = matches!(self.command, Command::Create { .. });
        let within = globals.project()?.filter(|_| !is_create);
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
                let store = TokenStore::Coordinator(client.in_project(within).into());
                self.command.execute(store, globals).await
            };
            return with_farm(globals, false, run).await;
        }
        let database = self.database.connect().await?;
        database.check_schema().await.map_err(from_server)?;
        let store =
            TokenStore::Database(Tokens::new(&database), Caller::with_database_access(within));
        self.command.execute(store, globals).await
    }
}

impl Command {
    async fn execute(self, store: TokenStore, globals: &Globals) -> Result<()> {
        let output = globals.output();
        match self {
            Self::Create {
                role,
                also,
                name,
                expires_in,
            } => {
                super::make_stdout_private()?;
                let roles = roles_of(role, globals.project()?, also)?;
                let lifetime = expires_in.map(|lifetime| time::to_wire(lifetime.into()));
                let created = store
                    .create(CreateTokenRequest {
                        name,
                        role: roles.farm.unwrap_or_default().into(),
                        project_roles: roles.to_wire(),
                        lifetime,
                    })
                    .await?;
                if !roles.projects.is_empty() {
                    note(format_args!("the token's roles: {roles}"));
                }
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

fn roles_of(
    role: Role,
    project: Option<ProjectName>,
    also: Vec<(ProjectName, Role)>,
) -> Result<Roles> {
    let mut roles = Roles {
        farm: project.is_none().then_some(role),
        ..Roles::default()
    };
    for (project, role) in project
        .map(|project| (project, role))
        .into_iter()
        .chain(also)
    {
        if roles.projects.insert(project.clone(), role).is_some() {
            return Err(Error::BadInput(format!(
                "give the token only one role in the project {project}"
            )));
        }
    }
    Ok(roles)
}

impl TokenStore {
    async fn create(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse> {
        match self {
            Self::Database(tokens, caller) => {
                tokens.create(caller, request).await.map_err(from_server)
            }
            Self::Coordinator(client) => client.create_token(request).await,
        }
    }

    async fn list(&self) -> Result<Vec<Token>> {
        match self {
            Self::Database(tokens, caller) => tokens.list(caller).await.map_err(from_server),
            Self::Coordinator(client) => client.tokens().await,
        }
    }

    async fn revoke(&self, id: TokenId) -> Result<()> {
        match self {
            Self::Database(tokens, caller) => tokens.revoke(caller, id).await.map_err(from_server),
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

pub(super) fn to_json(token: &Token) -> Value {
    let roles = token.roles().unwrap_or_default();
    let projects = (roles.projects.iter()).map(|(name, role)| (name.to_string(), role.to_string()));
    json!({
        "id": token.id,
        "role": roles.farm.map(|role| role.to_string()),
        "project_roles": Value::from_iter(projects),
        "subject": Some(&token.subject).filter(|subject| !subject.is_empty()),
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
        token.roles().unwrap_or_default().to_string(),
        token.name.clone(),
        state(token).to_owned(),
        created,
        expires,
        revoked,
    ]
}
