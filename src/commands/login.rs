//! `kiln login` and `kiln logout`. The browser may be on another machine, as it is over SSH.

use std::time::Duration;

use kiln_cli::terminal::note;
use kiln_cli::text;
use kiln_client::{Client, Error, Result};
use kiln_proto::v1::Token;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tonic::Code;

use super::{from_server, token};
use crate::logins::Login;
use crate::options::{Globals, needed};

const POLL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(15 * 60);

fn is_refusal(error: &Error) -> bool {
    error.code() == Some(Code::Unauthenticated)
}

fn server(globals: &Globals) -> Result<&str> {
    needed(globals.server(), "--server", "KILN_SERVER")
}

pub(crate) async fn log_in(globals: &Globals) -> Result<()> {
    let server = server(globals)?;
    if !globals.given_token().is_empty() {
        return Err(Error::BadInput(
            "a token is set, and commands would use it in place of the sign-in; unset KILN_TOKEN, or remove `token` from the settings file".into(),
        ));
    }
    let login = Login::of(server, globals)?;
    let secret = kiln_server::new_secret("kiln_").map_err(from_server)?;
    let client = globals
        .connector()?
        .with_project(None)
        .connect(server, &secret)
        .await?;
    let approval = client.login_url(&secret).await?;
    note(format_args!(
        "Open this page in a browser, on any machine:\n\n  {}\n",
        approval.url
    ));
    note(format_args!("Then type this code there: {}", approval.code));
    let late = |_| {
        Error::Failed(
            "nobody approved the sign-in within 15 minutes; run `kiln login` again".into(),
        )
    };
    let own = timeout(PATIENCE, until_approved(&client))
        .await
        .map_err(late)??;
    login.write(&secret)?;
    let (name, roles, end) = (&own.name, own.roles()?, text::moment(own.expires_at));
    globals.output().print(
        || token::to_json(&own),
        || format!("signed in as {name} ({roles}) until {end}"),
    )
}

async fn until_approved(client: &Client) -> Result<Token> {
    loop {
        match client.caller().await {
            Err(error) if is_refusal(&error) => sleep(POLL).await,
            outcome => return outcome,
        }
    }
}

pub(crate) async fn log_out(globals: &Globals) -> Result<()> {
    let server = server(globals)?;
    let login = Login::of(server, globals)?;
    let secret = login.read()?;
    if let Some(secret) = &secret {
        let client = globals
            .connector()?
            .with_project(None)
            .connect(server, secret)
            .await?;
        match client.log_out().await {
            Err(error) if !is_refusal(&error) => return Err(error),
            _ => login.remove()?,
        }
    }
    let outcome = secret
        .as_ref()
        .map_or("there was no sign-in", |_| "signed out");
    globals
        .output()
        .print(|| json!({ "signed_out": secret.is_some() }), || outcome)
}
