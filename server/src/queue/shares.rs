//! Sharing the farm between projects. `jobs_claim.sql` has the order, and the limit on running slots.

use std::sync::{Mutex, MutexGuard, PoisonError};

use kiln_proto::ProjectName;
use sqlx::{PgConnection, PgExecutor};

use crate::{Error, Result};

/// Projects in the order in which this coordinator last gave them a job. It settles ties, so that
/// they take turns even on a farm of one slot.
#[derive(Default)]
pub(crate) struct Rotation(Mutex<Vec<ProjectName>>);

impl Rotation {
    pub(crate) fn longest_unserved_first(&self) -> Vec<String> {
        self.order().iter().map(ToString::to_string).collect()
    }

    pub(crate) fn served<'a>(&self, projects: impl Iterator<Item = &'a ProjectName>) {
        let mut order = self.order();
        for project in projects {
            if order.last() != Some(project) {
                order.retain(|other| other != project);
                order.push(project.clone());
            }
        }
    }

    fn order(&self) -> MutexGuard<'_, Vec<ProjectName>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why a job of so many slots cannot start, if the limit is the cause.
pub(crate) fn why_limited(project: &str, slots: u32, running: i64, most: i64) -> Option<String> {
    if i64::from(slots) > most {
        return Some(format!(
            "it needs {slots} of the project {project}'s running slots, and the limit is {most}; see `kiln projects`"
        ));
    }
    (running + i64::from(slots) > most).then(|| {
        format!("the project {project} is at its limit of running slots, with {running} of {most} in use")
    })
}

pub(crate) async fn queue_limit(
    connection: impl PgExecutor<'_>,
    project: &ProjectName,
) -> Result<Option<i64>> {
    let query = sqlx::query_scalar(sql!("project_queue_limit")).bind(project.as_str());
    Ok(query.fetch_one(connection).await?)
}

/// For a transaction that has queued jobs, as its last step. The lock makes each such transaction
/// count the jobs of those before it.
pub(crate) async fn check_queued(
    transaction: &mut PgConnection,
    project: &ProjectName,
    most: i64,
) -> Result<()> {
    let lock = sqlx::query(sql!("project_lock")).bind(project.as_str());
    lock.execute(&mut *transaction).await?;
    let count = sqlx::query_scalar::<_, i64>(sql!("project_count_queued"));
    let count = count.bind(project.as_str()).bind(most + 1);
    match count.fetch_one(transaction).await? > most {
        false => Ok(()),
        true => Err(Error::OverLimit(format!(
            "this would take the project {project} past its limit of queued jobs, which is {most}; \
             nothing was submitted, so try again when some have started"
        ))),
    }
}
