//! Sweeps: a row for every point, points that are cached one by one, and one message for a fault
//! that they all share.

use std::collections::BTreeMap;

use kiln_pim_machine::target::{Mesh, Target};
use kiln_pim_model::builder::Builder;
use kiln_pim_model::zoo;
use kiln_proto::v1::{JobState, ListJobsRequest};
use serde_json::{Value, json};

use crate::rig::*;

const TINY: &str = "models = 'zoo:tiny'\ntarget = 'mesh64'\nevaluation_budget = 4\n";

fn read_json(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_str(&sandbox.read(name)).unwrap()
}

fn rows(sandbox: &Sandbox) -> Vec<Value> {
    serde_json::from_value(read_json(sandbox, "out/sweep.json")["points"].take()).unwrap()
}

fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

async fn sweep(sandbox: &Sandbox, file: &str, flags: &str) -> Finished {
    sandbox.write("sweep.toml", file);
    let line = format!("sweep sweep.toml --out out {flags}");
    sandbox.run(&line).await
}

#[tokio::test]
async fn each_row_describes_the_program_that_its_job_delivers() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 1").await;
    farm.write("study/nets/tiny.onnx", zoo::model("tiny").unwrap().bytes());
    farm.write(
        "study/chip.json",
        include_str!("../../examples/sweep/chip.json"),
    );
    farm.write(
        "study/grid.yaml",
        "models: [{model: nets/tiny.onnx, verify: 'seeded:1'}]\ntarget: chip.json\n\
         cores: [1, 6]\ncrossbars_per_core: [2, 32]\ncrossbar_size: 64x256\ncell_bits: 4\n\
         adcs: 4\nrob_size: 2\nlocal_memory: 256KiB\nevaluation_budget: 4\n\
         mesh: {hop_ns: 5, flit_pj: 1.5}\n",
    );
    let run = farm.run("sweep study/grid.yaml --out out").await.ok();
    assert!(!run.stderr.contains("warning"), "{run:#?}");
    assert_contains(&run.stdout, "4: 3 compiled, 1 refused");
    let rows = rows(&farm);
    assert_eq!(column(&rows, "chip_crossbars"), json!([2, 32, 12, 192]));
    assert_eq!(column(&rows, "bit_exact"), json!([null, true, true, true]));
    assert_contains(&rows[0]["reason"], "the target has 2");

    let job = rows[3]["job"].as_str().unwrap();
    assert_contains(farm.read("out/report.html"), job);
    farm.run(&format!("get {job} --out point")).await.ok();
    let core = &read_json(&farm, "point/chip.json")["chip_config"]["core_config"];
    assert_eq!(core["matrix_config"]["xbar_size"], json!([64, 256]));
    assert_eq!(core["local_memory_config"]["memory_size"], 256 << 10);
    // Six cores are two rows of three, so opposite corners are three hops apart.
    let noc = read_json(&farm, "point/noc.json");
    assert_eq!(noc["latency"]["0"]["5"], 2.0 + 5.0 * 3.0);
    assert_eq!(noc["latency"]["0"]["-10"], 15.0);
    assert_eq!(noc["energy"]["0"]["5"], 1.5);
    let line = "simulate point/program.json.gz --target point/chip.json --json";
    let simulated = farm.run(line).await.ok().json();
    let number = |value: &Value| value.as_f64().unwrap();
    let rate = 1e9 / number(&simulated["true_interval_ns"]);
    assert!((number(&rows[3]["samples_per_second"]) / rate - 1.0).abs() < 1e-9);
    // The leakage is over pimsim-nn's interval there, and over the true one in the row.
    let leakage = number(&simulated["energy_by_part_pj"]["leakage"]);
    let stretch = number(&simulated["true_interval_ns"]) / number(&simulated["interval_ns"]);
    let energy = number(&simulated["energy_pj"]) + leakage * (stretch - 1.0);
    assert!((number(&rows[3]["energy_pj"]) / energy - 1.0).abs() < 1e-9);

    let mut csv = csv::Reader::from_path(farm.path("out/sweep.csv")).unwrap();
    let lines: Vec<BTreeMap<String, String>> = csv.deserialize().map(Result::unwrap).collect();
    assert_eq!(lines.len(), rows.len());
    for (line, row) in lines.iter().zip(&rows) {
        assert!(line.keys().eq(row.as_object().unwrap().keys()));
        assert_eq!(line["job"], row["job"]);
        assert_eq!(line["reason"], row["reason"].as_str().unwrap_or(""));
    }
}

#[tokio::test]
async fn widening_a_sweep_runs_only_the_new_points() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let narrow = format!("{TINY}cores = 4\nstages = [2, 9]");
    sweep(&farm, &narrow, "").await.ok();
    let before = rows(&farm);
    assert_eq!(column(&before, "status"), json!(["compiled", "refused"]));
    assert_eq!(before[0]["used_stages"], 2);

    // Another file, order and command, with defaults written out: the points are the same.
    let wide = format!("[sweep]\n{TINY}cores = [2, 4]\nstages = [9, 2]\nadcs = 2\nmesh.hop_ns = 2");
    farm.write("job.toml", wide);
    let second = farm.run("submit job.toml --out out --json").await.ok();
    assert_eq!(second.json()["summary"]["cache_hits"], 2);
    let after = rows(&farm);
    assert_eq!(column(&after, "cached"), json!([false, false, true, true]));
    assert_eq!(after[3]["energy_pj"], before[0]["energy_pj"]);
    assert_eq!(after[2]["reason"], before[1]["reason"]);
    let again = farm.run("sweep job.toml --out out").await.ok();
    assert_contains(again.stdout, "4 of 4");

    for (file, flags) in [
        (format!("{narrow}\nmesh.hop_ns = 3"), ""),
        (narrow, "--no-cache"),
    ] {
        sweep(&farm, &file, flags).await.ok();
        assert_eq!(column(&rows(&farm), "cached"), json!([false, false]));
    }
}

#[tokio::test]
async fn a_point_has_the_targets_noc_table_unless_a_mesh_is_asked_for_or_its_cores_differ() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let config = json!({"chip_config": {"core_cnt": 4,
        "core_config": {"matrix_config": {"xbar_array_count": 16}}}});
    let slow = Mesh {
        base_ns: 300.0,
        memory_ns: 500.0,
        ..Mesh::default()
    };
    let target = Target::from_json(&config, slow).unwrap().target;
    target.write(&farm.path("")).unwrap();
    let line = "pipeline zoo:tiny --target chip.json --evaluation-budget 4 --out alone --json";
    let alone = farm.run(line).await.ok().json()["summary"]["samples_per_second"].take();

    let file = "models = 'zoo:tiny'\ntarget = 'chip.json'\nevaluation_budget = 4\n";
    let run = sweep(&farm, &format!("{file}cores = [4, 6]"), "")
        .await
        .ok();
    assert_contains(&run.stdout, "a generated mesh at 1 of 2 points");
    let swept = rows(&farm);
    assert_eq!(column(&swept, "noc"), json!(["target", "mesh"]));
    assert_eq!(swept[0]["samples_per_second"], alone);

    // This chip has no power figures.
    assert_eq!(column(&swept, "energy_pj"), json!([null, null]));
    assert_eq!(run.stderr.matches("no power figures").count(), 1);
    assert_contains(farm.read("out/report.html"), "no power figures");

    std::fs::remove_file(farm.path("noc.json")).unwrap();
    sweep(&farm, &format!("{file}mesh = {{}}"), "").await.ok();
    assert_eq!(column(&rows(&farm), "noc"), json!(["mesh"]));
    assert!(rows(&farm)[0]["samples_per_second"].as_f64() > alone.as_f64());
    let lost = sweep(&farm, file, "").await;
    lost.fails(2, &["chip.json", "noc.json", "mesh = {}"]);
}

#[tokio::test]
async fn impossible_chips_are_refused_and_a_sweep_of_nothing_else_fails_with_its_table() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let failed = sweep(
        &farm,
        &format!("{TINY}cores = 4\nadcs = [256, 512]"),
        "--json",
    )
    .await;
    let job = failed
        .fails(1, &["every point was refused", "128 crossbar columns"])
        .json();
    assert_eq!(
        (&job["state"], &job["measurements"]),
        (&json!("failed"), &json!([]))
    );
    assert_eq!(
        column(&rows(&farm), "status"),
        json!(["refused", "refused"])
    );

    sweep(&farm, &format!("{TINY}cores = 4\nadcs = [2, 256]"), "")
        .await
        .ok();
    assert_eq!(column(&rows(&farm), "pareto"), json!([true, false]));
}

#[tokio::test]
async fn a_point_that_ends_without_an_answer_fails_the_sweep_and_keeps_its_table() {
    let farm = Farm::start().await;
    farm.write("sweep.toml", format!("{TINY}cores = [2, 4]"));
    let id = farm.run("sweep sweep.toml --detach").await.ok().stdout;
    // This takes the only slot after the sweep's first step, so that both points wait.
    let blocker = farm.submit(endless()).await;
    let _worker = farm.worker("--slots 1").await;
    farm.until_state(blocker, JobState::Running).await;
    let filter = ListJobsRequest {
        parent_id: id.trim().to_owned(),
        ..ListJobsRequest::default()
    };
    let newest = farm.client.jobs(filter, 1).await.unwrap().remove(0);
    farm.client
        .cancel(newest.id.parse().unwrap())
        .await
        .unwrap();
    farm.client.cancel(blocker).await.unwrap();

    let watched = farm.run(&format!("jobs watch {id}")).await;
    watched.fails(
        1,
        &["1 of 2 points failed", "point 2: its job was cancelled"],
    );
    farm.run(&format!("get {id} --out out")).await;
    assert_eq!(
        column(&rows(&farm), "status"),
        json!(["compiled", "failed"])
    );
}

#[tokio::test]
async fn a_fault_in_a_model_or_the_target_is_one_error_and_makes_no_points() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let mut odd = Builder::new("odd", 13);
    let input = odd.input("x", &[1, 4, 8, 8]);
    let output = odd.apply("Det", &[&input]);
    odd.output(&output);
    farm.write("odd.onnx", odd.finish().bytes());
    farm.write("x.npy", "not samples");
    farm.write("chip.json", r#"{"chip_config": {"core_cnt": 0}}"#);
    for (file, parts) in [
        (
            "models = ['zoo:tiny', 'odd.onnx']\ntarget = 'mesh64'",
            ["odd.onnx", "Det"],
        ),
        (
            &format!("{TINY}calibration = 'x.npy'"),
            ["zoo:tiny", ": x.npy"],
        ),
        (
            "models = 'zoo:tiny'\ntarget = 'chip.json'",
            ["chip.json", "core_cnt"],
        ),
    ] {
        let refused = sweep(&farm, file, "--json").await.fails(2, &parts);
        assert_eq!(refused.json()["children"], Value::Null);
    }
}

#[tokio::test]
async fn a_bad_sweep_file_is_refused_before_anything_starts() {
    let mut sandbox = Sandbox::new().await;
    for (line, problem) in [
        ("core = [4]", "the nearest valid key is `cores`"),
        ("mesh.hop = 1", "the nearest valid key is `hop_ns`"),
        ("mesh.hop_ns = -1", "mesh.hop_ns must be from 0"),
        ("cores = []", "`cores`: the list is empty"),
        (
            "cores = [4, -1]",
            "`cores[1]`: write a whole number from 1 up",
        ),
        ("stages = [0]", "write auto, or a number"),
        ("local_memory = 0", "local_memory must be above 0"),
        ("crossbar_size = '64 by 64'", "256x128"),
        ("crossbar_size = [64, '64x64']", "has 64x64 twice"),
        ("beam_width = 0", "beam_width must be at least 1"),
    ] {
        let file = format!("{TINY}{line}");
        sweep(&sandbox, &file, "")
            .await
            .fails(2, &["sweep.toml", problem]);
    }
    let values = format!("{:?}", Vec::from_iter(1..=2000));
    let axes = [
        "cores",
        "crossbars_per_core",
        "crossbar_size",
        "adcs",
        "rob_size",
        "stages",
    ];
    let vast = String::from_iter(axes.map(|axis| format!("{axis} = {values}\n")));
    let vast = sweep(&sandbox, &format!("{TINY}{vast}"), "").await;
    vast.fails(2, &["more than 10^19 points"]);
    for (file, problem) in [
        ("target = 'mesh64'", "models must name a model"),
        ("models = 'zoo:tiny'", "target is missing"),
        ("models = 'zoo:tiny'\ntarget = 'mesh46'", "mesh64"),
        ("models = 'gone.onnx'\ntarget = 'mesh64'", "gone.onnx"),
    ] {
        sweep(&sandbox, file, "").await.fails(2, &[problem]);
    }

    sandbox.variables.push(("KILN_MAX_POINTS", "47".into()));
    sandbox.copy_example("sweep/sweep.toml");
    sandbox.copy_example("sweep/chip.json");
    let over = sandbox.run("sweep sweep/sweep.toml --out out").await;
    over.fails(2, &["48 points", "limit of 47", "--max-points"]);
    sandbox.write("job.toml", format!("[sweep]\n{TINY}cores = [2, 4]"));
    let over = sandbox.run("submit job.toml --max-points 1").await;
    over.fails(2, &["2 points", "limit of 1"]);
    assert!(!sandbox.path("home").exists());
}

#[tokio::test]
async fn a_budget_searches_any_keys_in_rounds_for_a_chip_that_suits_two_models() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    farm.write("fast.onnx", zoo::model("tiny").unwrap().bytes());
    let file = "target = 'mesh64'\nevaluation_budget = 3\ncores = [2, 4, 8]\nadc_bits = [4, 6, 8]\nbudget = 16\n\
        models = [{ model = 'zoo:tiny', require = { samples_per_second = 1000 } }, { model = 'fast.onnx', require = { latency = '1s' } }]\n\
        [vary]\nglobal_memory_config.read_latency_cycle = [1, 20]\n'cell.on_off_ratio' = [10, 100]\n";
    let run = sweep(&farm, file, "").await.ok();
    assert_contains(&run.stdout, "16 of 72 points");
    assert_contains(&run.stdout, "8 of 8 suit every model");
    let rows = rows(&farm);
    assert_eq!(
        [&rows[0]["objective"], &rows[8]["objective"]],
        ["throughput", "latency"]
    );
    assert_eq!(column(&rows[..8], "chip"), column(&rows[8..], "chip"));

    let job = rows[7]["job"].as_str().unwrap();
    farm.run(&format!("get {job} --out point")).await.ok();
    let (chip, report) = (
        read_json(&farm, "point/chip.json"),
        read_json(&farm, "point/pipeline_selection.json"),
    );
    let memory = &chip["chip_config"]["global_memory_config"];
    assert_eq!(
        memory["read_latency_cycle"],
        rows[7]["global_memory_config.read_latency_cycle"]
    );
    assert_eq!(
        report["device_settings"]["cell"]["on_off_ratio"],
        rows[7]["cell.on_off_ratio"]
    );
    assert_eq!(report["device"]["adc_bits"], rows[7]["adc_bits"]);
    assert_eq!(
        farm.read("point/report.html"),
        farm.read(&format!("out/{}", rows[7]["report"].as_str().unwrap()))
    );
    let other = rows[0]["job"].as_str().unwrap();
    let compared = farm
        .run(&format!("compare point {other} --json"))
        .await
        .ok()
        .json();
    let areas = compared["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["title"] == "Area")
        .unwrap();
    assert_eq!(
        areas["values"],
        json!([rows[7]["area_mm2"], rows[0]["area_mm2"]])
    );
    farm.run("compare point out")
        .await
        .fails(2, &["out", "cannot be read"]);

    for (keys, advice) in [
        ("vary.data_width = [8]", "could mean several keys"),
        ("cores = 4\nvary.core_cnt = 2", "vary the same thing"),
        ("require.accuracy = 0.5", "has no samples"),
        ("front = ['speed']", "throughput, latency"),
    ] {
        sweep(&farm, &format!("{TINY}{keys}"), "")
            .await
            .fails(2, &[advice]);
    }
}
