//! Stopping a long-running command on SIGTERM or Ctrl-C.

use kiln_client::{Error, Result};
use kiln_worker::Shutdown;
use tokio::signal::unix::{SignalKind, signal};

/// The first signal starts a clean shutdown, and a second one hurries it.
pub(crate) fn shutdown() -> Result<Shutdown> {
    let catch = |kind| {
        signal(kind).map_err(|error| Error::Failed(format!("cannot catch signals: {error}")))
    };
    let (mut terminate, mut interrupt) = (
        catch(SignalKind::terminate())?,
        catch(SignalKind::interrupt())?,
    );
    let shutdown = Shutdown::default();
    let steps = [shutdown.drain.clone(), shutdown.hurry.clone()];
    tokio::spawn(async move {
        for step in steps {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            step.cancel();
            tracing::info!("stopping");
        }
    });
    Ok(shutdown)
}
