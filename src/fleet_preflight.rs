//! Finds out, before a job is submitted, that no worker could run it.

use std::collections::BTreeSet;

use kiln_cli::run::Run;
use kiln_cli::terminal::note;
use kiln_client::{Client, Error, Result};
use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{Capabilities, JobRequest, MatrixRow};
use kiln_server::{Step, shortfalls};
use kiln_worker::tools::Toolbox;

/// A farm may yet get such a worker, so there this only warns, of a matrix's rows.
pub(crate) async fn check(run: &Run, client: &Client, embedded: bool) -> Result<()> {
    let request = run.request();
    let spec = request.required_spec()?;
    let (jobs, is_matrix) = match &spec.kind {
        Some(Kind::Matrix(matrix)) => (matrix.open_rows().map(MatrixRow::request).collect(), true),
        _ if embedded => (vec![request.clone()], false),
        _ => return Ok(()),
    };
    let (workers, pools) = (client.workers().await?, client.pools().await?);
    let offers: Vec<_> = (workers.into_iter().flat_map(|worker| worker.capabilities))
        .chain(pools.into_iter().flat_map(|pool| pool.capabilities))
        .collect();
    let lacks: BTreeSet<_> = jobs
        .iter()
        .filter_map(|job| lack(job, &offers, is_matrix))
        .collect();
    if !embedded {
        for lack in lacks {
            note(format_args!("warning: rows will wait, because {lack}"));
        }
        return Ok(());
    }
    // A detached job can wait for another worker, and one with a key may have run already.
    let needs_one_now = !run.detach && request.idempotency_key.is_empty();
    let in_its_queue = |job: JobRequest| JobRequest {
        queue: request.queue.clone(),
        ..job
    };
    let other = (jobs.into_iter().map(in_its_queue).chain([request.clone()]))
        .filter(|_| needs_one_now)
        .find_map(|job| misfit(&job, &offers));
    match lacks.into_iter().next().or(other) {
        Some(lack) => Err(Error::BadInput(format!(
            "{lack}. The embedded stack takes such settings from the flags of `kiln up`, or from KILN_TOOLS, KILN_LABELS, KILN_DATASETS and the like when it starts"
        ))),
        None => Ok(()),
    }
}

/// What the nearest worker lacks, if none fits.
fn misfit(job: &JobRequest, offers: &[Capabilities]) -> Option<String> {
    let step = Step {
        kind: job.spec.as_ref()?.kind_name().ok()?,
        release: None,
    };
    let lacks = offers.iter().map(|offer| shortfalls(offer, step, job));
    let lacks = lacks
        .min_by_key(Vec::len)
        .filter(|lacks| !lacks.is_empty())?;
    Some(format!(
        "the worker lacks {}; with --detach, the job would wait for another",
        lacks.join(", ")
    ))
}

fn lack(job: &JobRequest, offers: &[Capabilities], by_labels: bool) -> Option<String> {
    let labels = job
        .requirements
        .iter()
        .flat_map(|needs| &needs.labels)
        .filter(|_| by_labels);
    let labelled = |offer: &&Capabilities| {
        labels
            .clone()
            .all(|(key, value)| offer.labels.get(key) == Some(value))
    };
    let offers: Vec<_> = offers.iter().filter(labelled).collect();
    if offers.is_empty() && by_labels {
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(",");
        return Some(format!(
            "no worker has the labels [{labels}]; give one --labels {labels}"
        ));
    }
    let spec = job.spec.as_ref()?;
    let absent = |tool: &&str| offers.iter().all(|offer| !offer.tools.contains_key(*tool));
    let lack = Toolbox::default()
        .require(spec.tools().into_iter().rfind(absent)?)
        .err()?;
    Some(match &spec.kind {
        Some(Kind::Rollout(rollout)) if rollout.files.is_empty() => {
            format!(
                "{} is no file here, so it must be in MJX's test data, but {lack}",
                rollout.mjcf
            )
        }
        _ => lack.to_string(),
    })
}
