//! The checker can fail: on a farm whose fence is really broken, and on each kind of false history.

use std::collections::BTreeSet;
use std::fs;

use super::checker::{self, Rule, Violation};
use super::cluster::Cluster;
use super::evidence::Effect;
use super::history::{self, JobRow};
use super::{leftovers, run};
use crate::rig::*;

fn rules(violations: &[Violation]) -> BTreeSet<Rule> {
    violations.iter().map(|(rule, _)| *rule).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_checker_fails_when_fencing_is_broken() {
    let cluster = Cluster::start().await;
    history::break_fence(&cluster.sql).await;
    let ledger = run::drive(&cluster, 2, async |run| run.wave(&[]).await).await;
    let history = history::read(&cluster.sql).await;

    let violations = checker::check(&ledger, &history, &cluster.blob_files().await);
    assert_eq!(rules(&violations), [Rule::NoStaleCommit].into());
    assert_contains(format!("{violations:?}"), "result is a stale attempt's");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_checker_passes_a_calm_run_and_sees_each_way_to_falsify_it() {
    let cluster = Cluster::start().await;
    let ledger = run::drive(&cluster, 2, async |run| run.wave(&[]).await).await;
    let (history, farm) = (history::read(&cluster.sql).await, &cluster.farm);
    let store = cluster.blob_files().await;
    assert_eq!(checker::check(&ledger, &history, &store), []);
    let refused = Effect::StaleResultsOfTheStragglerRefused;
    assert!(cluster.evidence.count(refused) > 0);

    let find = |wanted: &dyn Fn(&JobRow) -> bool| history.iter().position(wanted).unwrap();
    let index = |id: &String| find(&|job| job.id == *id);
    let watched = index(
        &ledger
            .watches
            .iter()
            .find(|w| !w.1.is_empty())
            .unwrap()
            .0
            .id,
    );
    let parent = find(&|job| checker::result(job).summary_json.contains("succeeded"));
    let child = find(&|job| job.parent.as_ref() == Some(&history[parent].id));
    let seen = |rule, falsify: &dyn Fn(&mut Vec<JobRow>)| {
        let mut history = history.clone();
        falsify(&mut history);
        let broken = rules(&checker::check(&ledger, &history, &store));
        assert!(broken.contains(&rule), "{rule:?} is not in {broken:?}");
    };
    seen(Rule::Acknowledged, &|jobs| drop(jobs.remove(watched)));
    seen(Rule::Acknowledged, &|jobs| {
        let id = "a second job from one submit".into();
        jobs.push(JobRow {
            id,
            ..jobs[watched].clone()
        });
    });
    seen(Rule::EndedOnce, &|jobs| jobs[watched].ends = 2);
    seen(Rule::RightEnd, &|jobs| {
        jobs[watched].final_state = Some("cancelled".into())
    });
    seen(Rule::NoStaleCommit, &|jobs| {
        jobs[parent].attempts[1].started_at = 0
    });
    seen(Rule::Continuation, &|jobs| drop(jobs.remove(child)));
    seen(Rule::Continuation, &|jobs| {
        jobs[child].ended_at = Some(i64::MAX)
    });
    seen(Rule::Continuation, &|jobs| {
        let again = jobs[parent].attempts.clone();
        jobs[parent].attempts.extend(again);
    });
    seen(Rule::Told, &|jobs| drop(jobs[watched].log.pop()));
    seen(Rule::Told, &|jobs| jobs[watched].result = None);

    let blob = checker::result(&history[watched]).files.remove(0).blob;
    let path = store[&blob.unwrap().sha256].clone();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace('\n', " ")).unwrap();
    seen(Rule::Blobs, &|_| {});
    fs::remove_file(path).unwrap();
    seen(Rule::Blobs, &|_| {});

    cluster.stop().await;
    assert_eq!(leftovers::of_the_farm(farm), []);
    farm.write(
        "work/worker-0/kiln-worker-files/scratch/worker-left/attempt-left",
        "",
    );
    let _process = Process::spawn(&mut farm.command_of("sleep".as_ref(), "3000"));
    until("the process and the folder are seen", async || {
        [
            leftovers::of_jobs(farm).len(),
            leftovers::of_the_farm(farm).len(),
        ] == [2, 2]
    })
    .await;
}
