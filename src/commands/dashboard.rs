//! `kiln dashboard`: a link that signs one browser in.

use kiln_cli::terminal::note;
use kiln_client::{Client, Error, Result};
use serde_json::json;

use crate::farm::with_farm;
use crate::options::Globals;
use crate::stack::Home;

pub(crate) async fn execute(globals: &Globals) -> Result<()> {
    if globals.server().is_none() {
        let stack = Home::open(globals)?.gate()?.running()?;
        if stack.is_none_or(|stack| stack.on_demand) {
            return Err(Error::Unreachable(
                "no dashboard is running; start `kiln up`, or name a farm with --server".into(),
            ));
        }
    }
    super::make_stdout_private()?;
    let create = async |client: &Client| client.sign_in_link().await;
    let (link, lifetime) = with_farm(globals, false, create).await?;
    let lifetime = humantime::format_duration(lifetime);
    note(format_args!("this link signs in once, within {lifetime}"));
    globals.output().print(|| json!({ "link": link }), || &link)
}
