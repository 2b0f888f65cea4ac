//! `kiln simulate`.

use serde_json::{Value, json};

use crate::rig::*;

/// Two cores, each of which runs its one transfer after setting a register.
fn program(first: &str, second: &str) -> String {
    let core = |op, peer| json!([{ "op": "sldi", "rd": 1, "imm": 0 }, { "op": op, "rd": 1, "rs1": 1, "core": peer, "size": 256 }]);
    let config = json!({ "core_cnt": 2, "array_group_map": { "core0": [], "core1": [] } });
    json!({ "config": config, "core0": core(first, 1), "core1": core(second, 0) }).to_string()
}

#[tokio::test]
async fn it_reports_the_figure_of_its_mode_without_a_stack() {
    let sandbox = Sandbox::new().await;
    sandbox.write("p.json", program("send", "recv"));
    let positive = |value: &Value| value.as_f64().is_some_and(|number| number > 0.0);
    let repeating = sandbox
        .run("simulate p.json --target mesh64 --json")
        .await
        .ok()
        .json();
    assert!(
        positive(&repeating["interval_ns"]) && positive(&repeating["energy_pj"]),
        "{repeating}"
    );
    let once = sandbox
        .run("simulate p.json --target mesh64 --mode one-pass --json")
        .await
        .ok()
        .json();
    assert!(
        positive(&once["latency_ns"]) && once.get("interval_ns").is_none(),
        "{once}"
    );
    assert_contains(
        sandbox
            .run("simulate p.json --target mesh64")
            .await
            .ok()
            .stdout,
        "interval",
    );
    assert!(!sandbox.path("home").exists());
}

#[tokio::test]
async fn a_timeline_shows_each_transfer_on_its_core_within_the_latency() {
    let sandbox = Sandbox::new().await;
    sandbox.write("p.json", program("send", "recv"));
    let line = "simulate p.json --target mesh64 --mode one-pass --json --timeline";
    let report = sandbox.run(&format!("{line} new/t.json")).await.ok().json();
    let trace = std::fs::read(sandbox.path("new/t.json")).unwrap();
    let trace: Value = serde_json::from_slice(&trace).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name| events.iter().find(|event| event["name"] == name).unwrap();
    assert_eq!([&named("send")["pid"], &named("recv")["pid"]], [1, 2]);
    let end = |event: &Value| event["ts"].as_f64().unwrap() + event["dur"].as_f64().unwrap();
    let share = 1e3 * end(named("recv")) / report["latency_ns"].as_f64().unwrap();
    assert!((0.8..=1.0).contains(&share), "{trace} {report}");
    let folder = sandbox.run(&format!("{line} new")).await;
    folder.fails(2, &["new", "name a file"]);
}

#[tokio::test]
async fn a_deadlock_and_bad_input_are_told_apart() {
    let sandbox = Sandbox::new().await;
    sandbox.write("stuck.json", program("recv", "recv"));
    sandbox.write("torn.json", &program("send", "recv")[..90]);
    sandbox
        .run("simulate stuck.json --target mesh64")
        .await
        .fails(1, &["deadlock", "core 0", "core 1"]);
    sandbox
        .run("simulate torn.json --target mesh64")
        .await
        .fails(2, &["torn.json"]);
    sandbox
        .run("simulate stuck.json --target mesh46")
        .await
        .fails(2, &["mesh46", "mesh64"]);
    sandbox
        .run("simulate stuck.json --target mesh64 --max-program 10")
        .await
        .fails(2, &["stuck.json"]);
}

#[cfg(feature = "real-networks")]
mod real_networks {
    use super::*;

    #[tokio::test]
    async fn it_prints_what_pimsim_nn_measured() {
        let (sandbox, folder) = (Sandbox::new().await, test_data().join("timing"));
        let index: Value =
            serde_json::from_slice(&std::fs::read(folder.join("index.json")).unwrap()).unwrap();
        let case = &index["cases"][0];
        let [program, config] =
            ["program", "config"].map(|key| folder.join(case[key].as_str().unwrap()));
        let mut command = sandbox.command("simulate --json --target");
        let printed = Process::spawn(command.arg(config).arg(program))
            .finish()
            .await
            .ok()
            .json();
        for key in ["latency_ns", "energy_pj"] {
            let ratio =
                printed[key].as_f64().unwrap() / case["measured_upstream"][key].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 0.01, "{key}: {printed}");
        }
    }
}
