//! A worker whose disk is larger than what it may use of it, as in a pod.

use crate::rig::*;

#[tokio::test]
async fn a_worker_keeps_to_its_work_size_at_the_cost_of_the_largest_job() {
    let farm = Farm::start().await;
    let _worker = farm
        .worker("--tools bash=bash --slots 2 --work-dir work --work-size 10Mi")
        .await;
    let tool = |name: &str, script: &str, flags: &str| {
        farm.write(name, script);
        farm.spawn(&format!(
            "tool bash --shared --max-attempts 1 --input {name} {flags} --out {name}.out -- {name}"
        ))
    };
    farm.sample("huge", 10 << 20);
    let refused = tool("a.sh", "", "--input huge").finish().await;
    refused.fails(1, &["work_size of 10.0 MiB", "its inputs have"]);

    for name in ["first", "second", "third"] {
        farm.sample(name, 2200 << 10);
        tool("b.sh", "true", &format!("--input {name}"))
            .finish()
            .await
            .ok();
    }
    let _modest = tool("c.sh", "head -c 3M /dev/zero >a; sleep 3001", "");
    let cache = farm.path("work/kiln-worker-files/inputs");
    until("the cache is emptied", async || {
        cache.read_dir().unwrap().count() == 0
    })
    .await;

    let greedy = tool("d.sh", "head -c 7M /dev/zero >a; sleep 3002", "");
    greedy
        .finish()
        .await
        .fails(1, &["work_size of 10.0 MiB", "the most files"]);
    until("only the modest job runs", async || {
        farm.processes("sleep 3002").is_empty() && farm.processes("sleep 3001").len() == 1
    })
    .await;
}
