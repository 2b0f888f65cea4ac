//! Different work under one name is never pooled.

use std::collections::BTreeSet;

use kiln_pim_model::zoo;
use serde_json::json;

use super::*;

/// The built-in tiny network, made a different file by its `doc_string`.
fn write_model(farm: &Farm, folder: &str, mark: u8) {
    let model = zoo::model("tiny").unwrap();
    let bytes = [model.bytes(), &[0x32, 1, mark]].concat();
    farm.write(&format!("{folder}/model.onnx"), bytes);
}

/// Runs a real benchmark in `folder`, and saves its result with the test's own latency.
async fn save(farm: &Farm, folder: &str, model: &str, file: &str, latency: f64) {
    let line = format!("bench model {model} --warmup 0 --repeats 1 --round-time 1ms --json");
    let run = Process::spawn(farm.command(&line).current_dir(farm.path(folder)));
    let mut job = run.finish().await.ok().json();
    let figures = job["measurements"].as_array_mut().unwrap();
    figures.retain(|figure| figure["metric"] == "latency");
    figures[0]["samples"] = json!([0.99, 1.0, 1.01].map(|noise| noise * latency));
    farm.write(file, job.to_string());
}

async fn series(farm: &Farm) -> BTreeSet<String> {
    let latest = farm.client.latest_benchmark_results().await.unwrap();
    let latest = latest.into_iter().flat_map(|one| one.measurement);
    latest.map(|one| one.benchmark).collect()
}

#[tokio::test]
async fn a_slowdown_is_found_among_three_models_with_one_file_name() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    for (side, marks, latencies) in [
        ("A", b"abc", [1.0, 10.0, 100.0]),
        ("B", b"zbc", [10.0, 10.0, 100.0]),
    ] {
        for (place, net) in ["a", "b", "c"].into_iter().enumerate() {
            write_model(&farm, net, marks[place]);
            let (path, latency) = (format!("./{net}/model.onnx"), latencies[place]);
            save(
                &farm,
                "",
                &path,
                &format!("by-path/{side}/{net}.json"),
                latency,
            )
            .await;
            save(
                &farm,
                net,
                "model.onnx",
                &format!("inside/{side}/{net}.json"),
                latency,
            )
            .await;
        }
    }
    for way in ["by-path", "inside"] {
        let run = farm.run(&format!("bench compare {way}/A {way}/B")).await;
        assert_contains(
            run.fails(1, &["1 of 3 figures regressed"]).stdout,
            "+900.0%",
        );
    }
    let names = ["", " in a", " in b", " in c"]
        .map(|end| format!("model model.onnx portable threads=1{end}"));
    assert_eq!(series(&farm).await, names.into());

    // One model on each side is one benchmark, wherever it lies, and in release 0.1.0's form too.
    let mut old = farm.read_json("inside/A/a.json");
    let figure = old["measurements"][0].as_object_mut().unwrap();
    figure.retain(|key, _| key != "family" && key != "workload");
    farm.write("old.json", old.to_string());
    for baseline in ["old.json", "by-path/A/a.json"] {
        let run = farm
            .run(&format!("bench compare {baseline} by-path/B/b.json"))
            .await;
        run.fails(1, &["1 of 1 figures regressed"]);
    }
}

#[tokio::test]
async fn tables_and_scenes_with_one_file_name_have_their_own_histories() {
    let farm = Farm::inside(Sandbox::with_engines().await, "").await;
    let engines = format!("--tools mjx={}", installed("python3").display());
    let _worker = farm.worker(&engines).await;
    for folder in ["a", "b"] {
        farm.write(
            &format!("{folder}/scene.xml"),
            "<mujoco><worldbody><body><freejoint/><geom size='1'/></body></worldbody></mujoco>",
        );
        farm.python(&format!(
            "import numpy; numpy.save('{folder}/t.npy', numpy.ones((64, 8)))"
        ));
        for line in [
            format!("bench rollout --mjcf {folder}/scene.xml --nstep 2 --batch_size 2"),
            format!("bench gather {folder}/t.npy --warm --distributions uniform --indices 9"),
        ] {
            farm.run(&line).await.ok();
        }
    }
    let names = series(&farm).await;
    let ends = names
        .iter()
        .map(|name| (&name[..6], &name[name.len() - 4..]));
    let expected = [
        ("gather", "in a"),
        ("gather", "in b"),
        ("rollou", "in a"),
        ("rollou", "in b"),
    ];
    assert!(ends.eq(expected), "{names:?}");
}

#[tokio::test]
async fn a_label_is_found_behind_a_thousand_later_results() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    for (commit, scale, count) in [("old", 1.0, 1), ("other", 1.0, 1000), ("new", 2.0, 1)] {
        let labels = [("commit".to_owned(), commit.to_owned())].into();
        farm.submit(JobRequest { labels, ..empty() }).await;
        let measurement = Measurement {
            benchmark: "net".into(),
            machine_class: "laptop".into(),
            metric: "latency".into(),
            samples: vec![scale; 3],
            ..Measurement::default()
        };
        let result = JobResult {
            measurements: vec![measurement; count],
            ..JobResult::default()
        };
        let claimed = worker.claim_one().await;
        assert!(worker.complete(&claimed, result.into()).await);
    }
    let run = farm
        .run("bench compare label:commit=old label:commit=new")
        .await;
    run.fails(1, &["1 of 1 figures regressed"]);
}
