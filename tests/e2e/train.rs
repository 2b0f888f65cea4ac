//! Training a policy: on whole projects, the same for a seed, and from where a cancel left it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::corpus::*;
use crate::rig::*;

const TRAIN: &str = "train --data_path corpus --rounds 2 --trials 2 --hold_out lua --module_filter leveldb|lua/l[ab]";

#[tokio::test]
async fn a_policy_is_learned_judged_on_other_projects_and_resumed() {
    let farm = Farm::start().await;
    let _worker = farm.worker(&clang_flag("clang-22")).await;
    farm.extract_real_corpus().await;
    let mut cancelled = farm.spawn(&format!("{TRAIN} --out policy"));
    cancelled.says("training (round 2 of 2) 6 of 6").await;
    cancelled.signal(Signal::INT);
    cancelled.finish().await;
    let resumed = farm.run(&format!("{TRAIN} --out policy")).await.ok();
    assert!(
        !resumed.stderr.contains("training (round 1"),
        "{resumed:#?}"
    );
    assert_contains(&resumed.stdout, "on average: lua");

    let report = farm.read_json("policy/report.json");
    assert_eq!(
        column(&report["projects"], "held_out"),
        json!([false, true])
    );
    let best = report["best"].as_u64().unwrap() as usize;
    let sizes = |project: usize| {
        [0, best].map(|at| report["projects"][project]["sizes"][at].as_u64().unwrap())
    };
    assert!(sizes(0)[1] < sizes(0)[0], "{report:#}");
    assert_contains(farm.read("policy/report.html"), "<svg");

    // The policy does in a trace what it did in training.
    let line = "trace --data_path corpus --module_filter leveldb --policy_path policy --output_path out --json";
    let traced = farm.run(line).await.ok().json()["summary"].take();
    assert!(
        traced["size"].as_u64() < traced["default_size"].as_u64(),
        "{traced}"
    );

    farm.run(&format!("{TRAIN} --out fresh --no-cache"))
        .await
        .ok();
    assert!(farm.read("fresh/policy.json") == farm.read("policy/policy.json"));
    farm.run(&format!("{TRAIN} --out other --seed 1"))
        .await
        .ok();
    assert!(farm.read("other/policy.json") != farm.read("policy/policy.json"));
    let cached = farm
        .run(&format!("{TRAIN} --out cached --json"))
        .await
        .ok()
        .json();
    assert_eq!(cached["children"], Value::Null);
    assert!(farm.read("cached/policy.json") == farm.read("policy/policy.json"));
}

#[tokio::test]
async fn a_training_that_cannot_work_says_why() {
    let farm = Farm::start().await;
    let _worker = farm.worker(&clang_flag("clang-22")).await;
    farm.write_corpus(&[
        ("a/x", "define void @f() { ret void }", ""),
        ("b/x", "", ""),
    ]);
    farm.write("job.toml", "[train]\ndata_path = 'corpus'\nbudget = 9");
    for (line, status, part) in [
        ("train --data_path corpus --out p", 1, "too few call sites"),
        (
            "train --data_path corpus --out p --hold_out c",
            2,
            "the projects are a, b",
        ),
        (
            "train --data_path corpus --out p --hold_out a,b",
            2,
            "no project to train on",
        ),
        ("train --data_path corpus --out p --rounds 0", 2, "rounds"),
        ("submit job.toml --out p", 2, "only `tune` has this key"),
    ] {
        farm.run(line).await.fails(status, &[part]);
    }
    assert!(!farm.path("p/policy.json").exists());
}
