//! What `--rerun` may take over, and what a run of a matrix refuses.

use kiln_proto::v1::{JobRequest, MatrixSpec};
use serde_json::{Value, json};

use crate::rig::corpus::calling;
use crate::rig::{Farm, Finished, Sandbox, assert_contains, installed};

const MATRIX: &str = "
runner: here
timeout: 5
axes: [{name: part, values: [a, b]}]
jobs:
  check:
    tool: {tool: check, args: ['{{part}}.txt'], inputs: ['{{part}}.txt']}
";
const WORKER: &str = "--tools check=./check --labels runner=here";

fn write_tree(sandbox: &Sandbox, a: &str, b: &str) {
    sandbox.write("m.yaml", MATRIX);
    sandbox.write("a.txt", a);
    sandbox.write("b.txt", b);
}

fn write_checker(sandbox: &Sandbox, word: &str) {
    let script = format!("[ \"$1\" = --version ] && exec echo 1\ngrep -q {word} \"$1\"");
    sandbox.write_script("check", &script);
}

#[tokio::test]
async fn a_passed_row_runs_again_if_its_files_its_job_or_its_tool_changed() {
    let farm = Farm::start().await;
    write_checker(&farm, "good");
    let worker = farm.worker(WORKER).await;
    write_tree(&farm, "good", "bad");
    let first = farm.run("matrix m.yaml --submit --json").await;
    let first = first.fails(1, &["1 of 2 rows"]).json();
    let line = format!(
        "matrix m.yaml --submit --json --rerun {}",
        first["id"].as_str().unwrap()
    );
    let ran = |run: Finished| {
        let job = |matrix: &Value, row: usize| matrix["summary"]["rows"][row]["job"].clone();
        (0..2)
            .filter(|&row| job(&run.json(), row) != job(&first, row))
            .count()
    };

    write_tree(&farm, "good", "good");
    assert_eq!(ran(farm.run(&line).await.ok()), 1);
    write_tree(&farm, "bad", "good");
    assert_eq!(ran(farm.run(&line).await.fails(1, &["1 of 2 rows"])), 2);
    write_tree(&farm, "good", "good");
    farm.write("m.yaml", MATRIX.replace("args: [", "args: [absent, "));
    farm.run(&line).await.fails(1, &["2 of 2 rows"]);

    write_tree(&farm, "good", "good");
    write_checker(&farm, "better");
    let stale = farm.run(&line).await.fails(1, &["2 of 2 rows"]).json();
    assert_contains(
        &stale["summary"]["rows"][0]["detail"],
        "has changed since the worker started",
    );
    worker.signal(rustix::process::Signal::TERM);
    worker.finish().await.ok();
    let _worker = farm.worker(WORKER).await;
    farm.run(&line).await.fails(1, &["2 of 2 rows"]);
}

#[tokio::test]
async fn a_passed_trace_is_not_taken_over_from_another_clang() {
    let mut sandbox = Sandbox::new().await;
    sandbox.write_corpus(&[("a", &calling(1), "")]);
    sandbox.write_script("bad", "[ \"$1\" = --version ] && echo clang version 22");
    let head = MATRIX.split("    tool:").next().unwrap();
    sandbox.write("m.yaml", format!("{head}    trace: {{data_path: corpus}}"));
    let variables = |clang: std::path::PathBuf| {
        let tools = format!("clang={}", clang.display());
        vec![("KILN_LABELS", "runner=here".into()), ("KILN_TOOLS", tools)]
    };
    sandbox.variables = variables(installed("clang-22"));
    let first = sandbox
        .run("matrix m.yaml --submit --json")
        .await
        .ok()
        .json();
    let line = format!(
        "matrix m.yaml --submit --rerun {}",
        first["id"].as_str().unwrap()
    );
    sandbox.run(&line).await.ok();
    sandbox.variables = variables(sandbox.path("bad"));
    sandbox.run(&line).await.fails(1, &["2 of 2 rows"]);
}

#[tokio::test]
async fn a_run_of_no_rows_is_refused() {
    let farm = Farm::start().await;
    write_tree(&farm, "", "");
    farm.write(
        "m.yaml",
        format!("{MATRIX}rules: [{{exclude: {{part: a}}}}]"),
    );
    let run = farm.run("matrix m.yaml --submit --only part=a").await;
    run.fails(2, &["m.yaml", "no row", "--explain"]);

    let spec = MatrixSpec {
        axes: vec!["part".into()],
        ..MatrixSpec::default()
    };
    let refusal = farm.client.submit(JobRequest::new(spec)).await;
    assert!(refusal.unwrap_err().to_string().contains("rows"));
    let job = json!({ "spec": { "matrix": { "axes": ["part"] } } });
    let reply = farm.http().post("/api/v1/jobs", job).await;
    reply.problem(400, "must hold a row");
}

#[tokio::test]
async fn the_scheduling_flags_reach_the_rows_and_a_row_that_cannot_fit_is_refused() {
    let mut sandbox = Sandbox::new().await;
    write_checker(&sandbox, "good");
    write_tree(&sandbox, "good", "good");
    sandbox.variables = vec![
        ("KILN_LABELS", "runner=here,rack=a4".into()),
        (
            "KILN_TOOLS",
            format!("check={}", sandbox.path("check").display()),
        ),
    ];
    let flags = "--require-label rack=a4 --timeout 90s --max-attempts 7";
    let printing = sandbox.run(&format!("matrix m.yaml {flags}")).await;
    printing.fails(2, &["--submit"]);
    let run = sandbox
        .run(&format!("matrix m.yaml --submit --json {flags}"))
        .await;
    let row = run.ok().json()["summary"]["rows"][0]["job"].take();
    let row = sandbox
        .run(&format!("jobs show {} --json", row.as_str().unwrap()))
        .await;
    let row = row.ok().json();
    assert_eq!(
        json!([
            row["requirements"]["labels"],
            row["timeout_seconds"],
            row["max_attempts"]
        ]),
        json!([{ "rack": "a4", "runner": "here" }, 90.0, 7])
    );

    sandbox.write(
        "m.yaml",
        format!("{MATRIX}    requirements: {{slots: 999}}"),
    );
    let run = sandbox.run("matrix m.yaml --submit").await;
    run.fails(2, &["lacks 999 slots"]);
}
