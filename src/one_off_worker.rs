//! A worker that one command adds to the embedded stack, to run its job with the programs or the
//! table that it names. The stack's own worker may be serving others, and is left as it is.

use std::time::Duration;

use kiln_cli::subcommands::JobCommand;
use kiln_client::{Error, Result};
use kiln_proto::WorkerId;
use kiln_proto::v1::{JobRequest, Role};
use kiln_worker::tools::{CLANG, LAUNCHER, LLVM_SIZE};
use kiln_worker::{Shutdown, Worker};

use crate::farm::with_farm;
use crate::job::{run_job, run_on};
use crate::options::{Globals, WorkerOptions};
use crate::stack::Home;

/// Runs a job, with a worker of its own if it names a program or reads a table in place.
pub(crate) async fn run<const BENCH: bool>(
    mut job: JobCommand<BENCH>,
    globals: &Globals,
) -> Result<()> {
    let programs = job.programs()?;
    let dataset = globals
        .server()
        .is_none()
        .then(|| job.read_in_place())
        .flatten();
    let prepare = || job.prepare(globals.output());
    let named = [
        ("--clang_path", CLANG, programs.clang_path),
        ("--llvm_size_path", LLVM_SIZE, programs.llvm_size_path),
        ("--launcher_path", LAUNCHER, programs.launcher_path),
    ];
    let named = named
        .into_iter()
        .filter_map(|(flag, tool, path)| Some((flag, tool, path?)));
    let named: Vec<_> = named
        .filter(|(_, _, path)| !path.as_os_str().is_empty())
        .collect();
    let first = named.first().map(|&(flag, tool, _)| (flag, tool));
    if let (Some((flag, tool)), Some(_)) = (first, globals.server()) {
        return Err(Error::BadInput(format!(
            "{flag} is for the embedded stack. On a farm the operator sets it, with `kiln worker --tools {tool}=PATH`; leave it out"
        )));
    }
    let Some(run) = prepare()? else {
        return Ok(());
    };
    match first {
        None if dataset.is_none() => return run_job(globals, run).await,
        Some((flag, tool)) if run.detach => {
            return Err(Error::BadInput(format!(
                "{flag} lasts only as long as this command, so it cannot go with --detach; run `kiln up --tools {tool}=PATH` instead"
            )));
        }
        _ => {}
    }
    let home = Home::open(globals)?;
    let options: WorkerOptions = crate::settings::group(globals)?;
    let mut config = options.config(home.folder().join("work"), Duration::ZERO);
    (config.tools.programs).extend(
        named
            .into_iter()
            .map(|(_, tool, path)| (tool.to_owned(), path)),
    );
    config.datasets.extend(dataset);
    // A queue of its own keeps its job from the other workers, and their jobs from it.
    let queue = format!("{}{}", JobRequest::ONE_OFF_QUEUE, WorkerId::generate());
    (config.queues, config.embedded) = (vec![queue.clone()], true);

    with_farm(globals, false, async |client| {
        let joining = Worker::join(home.client(client.address(), Role::Worker)?, config);
        let wait = home.wait("this command's worker to join the embedded stack");
        let (worker, shutdown) = (wait.until(joining).await?, Shutdown::default());
        let job = async {
            let outcome = run_on(client, globals, run.in_queue(queue)).await;
            shutdown.drain.cancel();
            Ok(outcome)
        };
        tokio::try_join!(job, worker.run(shutdown.clone()))?.0
    })
    .await
}
