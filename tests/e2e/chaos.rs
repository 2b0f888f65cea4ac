//! A farm of real processes under seeded faults, judged by an independent checker.
//!
//! The seed fixes the jobs and the faults. It cannot fix how the processes interleave.

mod checker;
mod checker_tests;
mod cluster;
mod evidence;
mod failover;
mod faults;
mod history;
mod leftovers;
mod run;
mod straggler;
mod workload;

use std::env;

use cluster::Cluster;
use faults::{KINDS, Kind};
use history::JobRow;
use workload::Ledger;

const JOBS_PER_ROUND: usize = 20_000;
/// Whether a fault catches work in flight is a matter of timing, so one that has had no effect is
/// tried again, up to this many times in all.
const MAX_EXTRA_WAVES: usize = 30;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_job_is_lost_or_committed_twice_under_faults() {
    chaos(1, 1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "long; `make chaos` runs it"]
async fn long_run() {
    let setting = |name| {
        let text = env::var(name).ok().filter(|text| !text.is_empty())?;
        let number = text.parse().ok();
        Some(number.unwrap_or_else(|| panic!("{name} must be a whole number, not {text:?}")))
    };
    let seed = setting("SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    chaos(seed, setting("ROUNDS").unwrap_or(10).max(1)).await;
}

/// A round has every kind of fault, each with its own wave of jobs, and some with a second fault.
async fn chaos(seed: u64, rounds: u64) {
    println!("to repeat this run: make chaos SEED={seed} ROUNDS={rounds}");
    let cluster = Cluster::start().await;
    let ledger = run::drive(&cluster, seed, async |run| {
        for _ in 0..rounds {
            let mut kinds = KINDS;
            run.rng.shuffle(&mut kinds);
            for kind in kinds {
                match run.rng.choice(KINDS).unwrap() {
                    second if second != kind && run.rng.u8(..3) == 0 => {
                        run.wave(&[kind, second]).await;
                    }
                    _ => run.wave(&[kind]).await,
                }
            }
        }
        for extra in 0.. {
            run.until_unfinished_at_most(0).await;
            let evidence = run.evidence().await;
            let Some(effect) = evidence.first_missing() else {
                return evidence.print();
            };
            assert!(
                extra < MAX_EXTRA_WAVES,
                "no fault had the effect {effect:?}"
            );
            run.wave(&[Kind::causing(effect)]).await;
        }
    })
    .await;

    let history = judge(&cluster, &ledger, seed).await;
    let trees = history.iter().flat_map(|job| &job.attempts);
    let results = history.iter().map(checker::result);
    let ended = |state| {
        let ends = history.iter().flat_map(|job| &job.final_state);
        ends.filter(|&end| end == state).count()
    };
    for (count, what) in [
        (history.len(), "jobs"),
        (ended("failed"), "failed, as their specs ask"),
        (ended("cancelled"), "cancelled"),
        (
            trees.filter(|a| a.outcome == "fanned_out").count(),
            "fan-outs",
        ),
        (results.map(|result| result.files.len()).sum(), "files"),
        (ledger.watches.len(), "watches"),
    ] {
        println!("{count:>8} {what}");
        assert!(count > 0, "the run had no {what}");
    }
    assert!(ledger.acknowledged.len() >= JOBS_PER_ROUND * rounds as usize);
}

/// Stops the cluster, and returns its history if that is sound.
async fn judge(cluster: &Cluster, ledger: &Ledger, seed: u64) -> Vec<JobRow> {
    let history = history::read(&cluster.sql).await;
    let store = cluster.blob_files().await;
    cluster.stop().await;
    let mut violations = checker::check(ledger, &history, &store);
    violations.extend(leftovers::of_the_farm(&cluster.farm));
    let count = violations.len();
    violations.truncate(10);
    assert_eq!(count, 0, "seed {seed}; the first are {violations:#?}");
    history
}
