//! Reaching the farm that a command uses: the one it names, or else the embedded stack.

use kiln_cli::terminal::note;
use kiln_client::{Client, Result};

use crate::options::Globals;
use crate::stack::StackSession;

/// Runs `command` against the named farm, or else the embedded stack.
pub(crate) async fn with_farm<T>(
    globals: &Globals,
    leaves_a_job: bool,
    command: impl AsyncFnOnce(&Client) -> Result<T>,
) -> Result<T> {
    if let Some(server) = globals.server() {
        return command(&globals.connect(server).await?).await;
    }
    let session = StackSession::begin(globals).await?;
    let outcome = command(&session.client).await;
    if leaves_a_job && session.on_demand && outcome.is_ok() {
        note(
            "note: the embedded stack stops with this command; run `kiln up` or `kiln jobs watch` for the job to go on",
        );
    }
    session.end().await;
    outcome
}
