//! Refusing a job's input that is over the farm's `max_blob`, before time goes into hashing it.

use std::path::Path;

use bytesize::ByteSize;
use kiln_client::{Error, Inputs, Result};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::options::{CoordinatorOptions, Globals};
use crate::settings;
use crate::stack::Home;

/// A smaller file is hashed in a moment, and its upload is then refused in the same words.
const SLOW_TO_HASH: ByteSize = ByteSize::mib(64);

/// From now on, every large input is checked against the farm that `globals` names.
pub(crate) fn check_inputs(globals: Globals, runtime: Handle) {
    Inputs::check_sizes_with(move |path, size| match globals.server() {
        _ if size < SLOW_TO_HASH.0 => Ok(()),
        Some(server) => block_in_place(|| runtime.block_on(ask_farm(&globals, server, path))),
        None => {
            let (size, limit) = (ByteSize(size), embedded_max_blob(&globals)?);
            let refusal = || Error::file(path, kiln_server::Error::TooLarge { size, limit });
            (size <= limit).then_some(()).ok_or_else(refusal)
        }
    });
}

async fn ask_farm(globals: &Globals, server: &str, path: &Path) -> Result<()> {
    // The command's own connection gives the warnings.
    let connector = globals.connector()?.with_warnings(|_| {});
    let client = connector
        .connect(server, &globals.token_for(server)?)
        .await?;
    client.check_size(path).await
}

/// That of the running stack, or else the one that this command would start a stack with.
fn embedded_max_blob(globals: &Globals) -> Result<ByteSize> {
    let running = Home::open(globals)?.gate()?.running()?;
    match running.and_then(|stack| stack.settings.max_blob()) {
        Some(limit) => Ok(limit),
        None => Ok(settings::group::<CoordinatorOptions>(globals)?.max_blob),
    }
}
