//! `--rerun`: finding the rows that passed in an earlier matrix, and whose jobs are the same now.
//! Only a worker can tell whether its programs are too, so the matrix asks one when it runs.

use std::collections::{BTreeMap, HashMap};

use kiln_proto::JobId;
use kiln_proto::benchmark::Machine;
use kiln_proto::kinds::matrix::{Row, Summary, Verdict};
use kiln_proto::v1::{Job, JobRequest, JobState};
use kiln_proto::v1::{MatrixOutcome, MatrixPass, MatrixRow, MatrixSpec};
use tonic::Code;

use kiln_client::{Client, Error, Result};

pub(crate) async fn keep_passed(
    spec: &mut MatrixSpec,
    earlier: JobId,
    client: &Client,
) -> Result<()> {
    let Some(Summary::Table(table)) = client.job(earlier).await?.summary::<MatrixSpec>() else {
        return Err(Error::BadInput(format!(
            "job {earlier} has no table of rows; give --rerun a matrix that has run to its end"
        )));
    };
    let passed = (table.rows.into_iter())
        .filter(|row| matches!(row.verdict, Verdict::Passed | Verdict::UnexpectedPass));
    let mut passed: HashMap<_, _> = passed.map(|row| (row.values.clone(), row)).collect();
    for row in &mut spec.rows {
        let values: BTreeMap<_, _> = spec.axes.iter().cloned().zip(row.values.clone()).collect();
        let Some(old) = passed.remove(&values) else {
            continue;
        };
        let job = match client.job(old.job.parse()?).await {
            // Retention has removed what the row could be checked against.
            Err(error) if error.code() == Some(Code::NotFound) => continue,
            job => job?,
        };
        let Some(mut kept) = on_its_last_runner(row, &old) else {
            continue;
        };
        // The kinds that state no build are sent again, and the result cache answers for them.
        let Some(build) = Machine::of(&job).and_then(|machine| machine.build) else {
            continue;
        };
        if is_same_job(&kept.request().normalized()?, &job) {
            let outcome = MatrixOutcome {
                job_id: old.job,
                state: JobState::Succeeded.into(),
                detail: old.detail,
                seconds: old.seconds,
                metrics: MatrixOutcome::metrics_of(&job),
                ..MatrixOutcome::default()
            };
            kept.earlier = Some(MatrixPass {
                outcome: Some(outcome),
                build,
            });
            *row = kept;
        }
    }
    Ok(())
}

/// The row after the moves that it made then. One that belongs on other runners now, as on another
/// OS, has not passed there.
fn on_its_last_runner(row: &MatrixRow, old: &Row) -> Option<MatrixRow> {
    let mut row = row.clone();
    for _ in &old.outgrew {
        row.move_to_larger_runner();
    }
    (row.outgrew == old.outgrew && row.runners.first()?.name == old.runner).then_some(row)
}

/// A spec holds the digests of its files, but a dataset can change under its name.
fn is_same_job(new: &JobRequest, old: &Job) -> bool {
    let reads_dataset = new
        .spec
        .as_ref()
        .is_some_and(|spec| spec.dataset().is_some());
    let same = old.request.as_ref().is_some_and(|old| {
        new.spec == old.spec && new.requirements == old.requirements && new.timeout == old.timeout
    });
    same && !reads_dataset
}
