//! Projects on a farm that still has parts of 0.1.0, which know nothing of them.

use super::*;

#[tokio::test]
async fn no_project_is_made_while_a_coordinator_of_the_first_release_runs() {
    let farm = Farm::start().await;
    // Its readiness check.
    farm.execute_sql("UPDATE farm SET probed_at = now() + interval '1 hour'")
        .await;
    for line in [
        "projects create vision",
        "token create --role viewer --project vision",
    ] {
        farm.run(line)
            .await
            .fails(2, &["0.1.0", "replace all of them"]);
    }
    assert_eq!(farm.client.tokens().await.unwrap().len(), 1);
    farm.execute_sql("UPDATE farm SET probed_at = now() - interval '11 seconds'")
        .await;
    let refuses_that_release = "SELECT FROM farm WHERE needs_migration > 6";
    assert_eq!(farm.execute_sql(refuses_that_release).await, 0);
    farm.run("projects create vision").await.ok();
    assert_eq!(farm.execute_sql(refuses_that_release).await, 1);
}

#[tokio::test]
async fn a_worker_that_asks_for_no_project_gets_the_default_ones_jobs() {
    let farm = Farm::start().await;
    member(&farm, "submitter", "vision")
        .await
        .submit(empty())
        .await
        .unwrap();
    let own = farm.submit(empty()).await.to_string();
    let worker = ScriptedWorker::offering(&farm.client, "noop", "1", "").await;
    let claimed = worker
        .claim(10)
        .await
        .into_iter()
        .map(|job| job.attempt.unwrap().job_id);
    assert_eq!(Vec::from_iter(claimed), [own]);
}
