//! Finds out, before a job is submitted, that no worker has the tool or the labels that it needs.

use std::collections::BTreeSet;

use kiln_client::cli::terminal::note;
use kiln_client::{Client, Error, Result};
use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{Capabilities, JobRequest, MatrixRow};
use kiln_worker::tools::Toolbox;

/// A farm may yet get such a worker, so there this only warns.
pub async fn check(request: &JobRequest, client: &Client, embedded: bool) -> Result<()> {
    let spec = request.required_spec()?;
    let (jobs, is_matrix) = match &spec.kind {
        Some(Kind::Matrix(matrix)) => (matrix.open_rows().map(MatrixRow::request).collect(), true),
        _ if embedded && !spec.tools().is_empty() => (vec![request.clone()], false),
        _ => return Ok(()),
    };
    let workers = client
        .workers()
        .await?
        .into_iter()
        .flat_map(|worker| worker.capabilities);
    let pools = client
        .pools()
        .await?
        .into_iter()
        .flat_map(|pool| pool.capabilities);
    let offers: Vec<_> = workers.chain(pools).collect();
    let lacks: BTreeSet<_> = jobs
        .iter()
        .filter_map(|job| lack(job, &offers, is_matrix))
        .collect();
    match lacks.first() {
        Some(lack) if embedded => Err(Error::BadInput(format!(
            "{lack}. The embedded stack takes such settings from `kiln up`, KILN_TOOLS and KILN_LABELS"
        ))),
        _ => {
            lacks
                .iter()
                .for_each(|lack| note(format_args!("warning: rows will wait, because {lack}")));
            Ok(())
        }
    }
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
        _ => lack,
    })
}
