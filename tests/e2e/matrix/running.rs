//! `kiln matrix --submit`, on real workers.

use serde_json::{Value, json};

use crate::rig::{Farm, Sandbox, assert_contains, installed};

#[tokio::test]
async fn rows_are_routed_timed_out_moved_to_more_memory_and_rerun_alone() {
    let farm = Farm::start().await;
    let engines = format!("--tools mjx={}", installed("python3").display());
    let worker = |name, memory| {
        format!("--worker-name {name} --labels runner={name} --memory {memory} {engines}")
    };
    let _small = farm.worker(&worker("small", "128MiB")).await;
    let _large = farm.worker(&worker("large", "4GiB")).await;
    farm.copy_example("bench/matrix.toml");
    farm.copy_example("bench/pendulum.xml");
    let line = "matrix bench/matrix.toml -e pull_request --submit --out out --json";
    let job = farm
        .run(line)
        .await
        .fails(1, &["1 of 6 rows", "--rerun"])
        .json();
    let table =
        || serde_json::from_str::<Value>(&farm.read("out/matrix.json")).unwrap()["rows"].take();
    let rows = table();
    let brief = |row: &Value| {
        json!([
            row["values"]["model"],
            row["verdict"],
            row["runner"],
            row["outgrew"]
        ])
    };
    let tiny = json!(["tiny", "passed", "small", []]);
    assert_eq!(
        Value::from_iter(rows.as_array().unwrap().iter().map(brief)),
        json!([
            ["pendulum", "passed", "small", []],
            ["marathon", "timed_out", "large", []],
            tiny,
            tiny,
            tiny,
            ["resnet18", "passed", "large", ["small"]],
        ])
    );
    for row in rows.as_array().unwrap() {
        let child = farm
            .job(row["job"].as_str().unwrap().parse().unwrap())
            .await;
        assert_eq!(row["runner"], child.attempts[0].worker_name);
    }
    farm.python(
        "
import xml.etree.ElementTree as xml
suite = xml.parse('out/junit.xml').find('testsuite')
assert (suite.get('tests'), suite.get('failures'), len(suite)) == ('6', '1', 6)
assert [case.get('name') for case in suite if case.find('failure') is not None] == ['marathon / mujoco']",
    );
    assert_contains(
        farm.read("out/matrix.md"),
        "| marathon | mujoco | large | timed out |",
    );
    assert_contains(
        farm.read("out/report.html"),
        "after running out of memory on small",
    );

    let mended = farm
        .read("bench/matrix.toml")
        .replace("10_000_000", "1")
        .replace(r#""3s""#, "5");
    farm.write("bench/matrix.toml", mended);
    let id = job["id"].as_str().unwrap();
    let again = farm.run(&format!("{line} --rerun {id}")).await.ok().json();
    assert_eq!(again["summary"]["passed"], 6);
    let mended = table();
    assert!((0..6).filter(|&row| mended[row] != rows[row]).eq([1]));
    let compared = farm
        .run(&format!(
            "bench compare {id} {}",
            again["id"].as_str().unwrap()
        ))
        .await;
    assert_contains(compared.ok().stdout, "model zoo:resnet18 onnxruntime");
}

#[tokio::test]
async fn templates_are_filled_and_any_message_leaves_the_files_well_formed() {
    let mut sandbox = Sandbox::new().await;
    let file = r#"
runner: here
timeout: 5
axes: [{name: level, values: [0, 3]}]
jobs:
  check:
    tool: {tool: bash, args: [-c, 'printf "\033[31m<a|b> at {{ level }}" >&2; exit $0', '{{level}}']}
"#;
    sandbox.write("m.yaml", file);
    sandbox.write("typo.yaml", file.replace("{{level}}", "{{levle}}"));
    sandbox
        .run("matrix typo.yaml --submit")
        .await
        .fails(2, &["jobs.check", "`levle`"]);
    sandbox
        .run("matrix m.yaml --submit")
        .await
        .fails(2, &["--labels runner=here"]);
    sandbox.variables = vec![
        ("KILN_LABELS", "runner=here".into()),
        ("KILN_TOOLS", "bash=bash".into()),
    ];
    sandbox
        .run("matrix m.yaml --submit --out out")
        .await
        .fails(1, &["1 of 2 rows"]);
    assert_contains(sandbox.read("out/matrix.md"), r"\<a\|b> at 3 |");
    sandbox.python("import xml.etree.ElementTree as x; assert '<a|b> at 3' in x.parse('out/junit.xml').find('.//failure').text");
}

#[tokio::test]
async fn rows_carry_their_metrics_and_one_that_is_expected_to_fail_must() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools cp=cp --labels runner=here").await;
    let file = "
runner: here
timeout: 5
axes: [{name: net, values: [a, b]}]
overrides: [{match: {net: b}, expect_failure: true}]
jobs:
  time:
    tool: {tool: cp, args: ['{{net}}.json', m.json], inputs: ['{{net}}.json'], metrics: m.json, benchmark: '{{net}}', repeats: 3}
";
    farm.write("m.yaml", file);
    let metrics = r#"{"ops": 52, "sizes": {"value": [9, 1, 3]}, "note": "x", "latency": {"value": [1, 2, 9], "unit": "ms", "better": "lower"}}"#;
    farm.write("a.json", metrics);
    farm.write("b.json", "damaged");
    let printed = farm.run("matrix m.yaml --json").await.ok().json();
    assert_eq!(
        [0, 1].map(|row| printed["include"][row]["expect_failure"].clone()),
        [false, true]
    );

    let line = "matrix m.yaml --submit --out out --json";
    let rows = |folder: &str| {
        serde_json::from_str::<Value>(&farm.read(&format!("{folder}/matrix.json"))).unwrap()["rows"]
            .take()
    };
    let first = farm.run(line).await.ok().json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let passed = rows("out")[0].take();
    assert_eq!(
        json!([
            passed["metrics"]["ops"],
            passed["metrics"]["sizes"],
            passed["metrics"]["latency"],
            passed["units"]["latency"]
        ]),
        json!([52.0, 3.0, 2.0, "ms"])
    );
    assert_eq!(rows("out")[1]["verdict"], "expected_failure");
    assert_contains(
        farm.read("out/junit.xml"),
        r#"failures="0" errors="0" skipped="1""#,
    );
    farm.run(&format!("bench compare {first} {first}"))
        .await
        .ok();

    farm.write("b.json", metrics);
    let mended = farm.run(&format!("{line} --rerun {first}")).await;
    mended.fails(1, &["passed though expected to fail, such as b"]);
    assert_eq!(rows("out/failed-run")[0], passed);
    assert_contains(
        farm.read("out/failed-run/matrix.md"),
        "| b | here | passed unexpectedly |",
    );
}
