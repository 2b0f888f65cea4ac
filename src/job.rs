//! Running a job command's job, after the checks that need the farm.

use kiln_cli::run::Run;
use kiln_client::{Client, Error, Result};

use crate::farm::with_farm;
use crate::fleet_preflight;
use crate::options::Globals;
use crate::stack::settings::Comparison;

pub(crate) async fn run_job(globals: &Globals, run: Run) -> Result<()> {
    with_farm(globals, run.detach, async |client| {
        run_on(client, globals, run).await
    })
    .await
}

pub(crate) async fn run_on(client: &Client, globals: &Globals, mut run: Run) -> Result<()> {
    let leaving = run.detach.then_some("--detach");
    finalise(client, globals, &mut run, leaving).await?;
    run.execute(client, globals.output()).await
}

/// Amends the request, and refuses it if this farm would not run it as asked. `leaving` names the
/// flag, if any, for which this process ends before the job does.
pub(crate) async fn finalise(
    client: &Client,
    globals: &Globals,
    run: &mut Run,
    leaving: Option<&str>,
) -> Result<()> {
    run.amend(client).await?;
    if let Some(settings) = Comparison::new(globals)? {
        settings.check_job(run.request(), leaving)?;
        if let Some(table) = settings.dataset_file(run.request()) {
            run.protect(&table)?;
        }
        if settings.is_on_demand() && !run.detach {
            refuse_if_drained(client).await?;
        }
    }
    fleet_preflight::check(run, client, globals.server().is_none()).await
}

/// A drain outlasts the stack, so without this a job would wait for ever for a forgotten one.
async fn refuse_if_drained(client: &Client) -> Result<()> {
    let workers = client.workers().await?;
    match workers.first() {
        Some(worker) if workers.iter().all(|worker| worker.draining) => {
            Err(Error::BadInput(format!(
                "the embedded stack's worker is drained; run `kiln workers resume {}`",
                worker.name
            )))
        }
        _ => Ok(()),
    }
}
