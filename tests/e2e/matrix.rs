//! `kiln matrix` without a service: printing, explaining and refusing.

mod rerun;
mod running;

use serde_json::{Value, json};

use crate::rig::{Sandbox, assert_contains};

const EXAMPLE: &str = "executorch-matrix.toml";

async fn with_example() -> Sandbox {
    let sandbox = Sandbox::new().await;
    sandbox.copy_example(EXAMPLE);
    sandbox
}

#[tokio::test]
async fn the_matrix_goes_to_github_output_or_else_to_stdout_with_no_service() {
    let mut sandbox = with_example().await;
    let line = format!(
        "matrix {EXAMPLE} -e schedule --only model=emformer_predict --only backend=xnnpack"
    );
    let printed = sandbox.run(&line).await.ok().stdout;
    let matrix = printed.strip_prefix("::set-output name=models::").unwrap();
    let row = json!({
        "build-tool": "cmake", "model": "emformer_predict", "backend": "xnnpack-quantization-delegation",
        "runner": "linux.12xlarge", "timeout": 360,
    });
    assert_eq!(
        serde_json::from_str::<Value>(matrix).unwrap(),
        json!({ "include": [row] })
    );
    sandbox.write("github", "earlier=1\n");
    sandbox.variables = vec![("GITHUB_OUTPUT", "github".into())];
    sandbox.run(&line).await.ok();
    assert_eq!(
        sandbox.read("github"),
        format!("earlier=1\nmodels={matrix}models_count=1\n")
    );
    assert!(!sandbox.path("home").exists());
}

#[tokio::test]
async fn github_gets_a_count_to_test_and_never_more_than_256_rows() {
    let mut sandbox = Sandbox::new().await;
    let file = |rows: u32, rules: Value| {
        json!({ "runner": "r", "timeout": 1, "axes": [{ "name": "n", "values": Vec::from_iter(0..rows) }], "rules": rules }).to_string()
    };
    sandbox.write("full.json", file(256, json!([])));
    sandbox.write("large.json", file(513, json!([])));
    sandbox.write("none.json", file(1, json!([{ "exclude": { "n": 0 } }])));
    sandbox.run("matrix full.json").await.ok();
    sandbox.run("matrix large.json --json").await.ok();
    sandbox
        .run("matrix large.json")
        .await
        .fails(2, &["513 rows", "256", "--split 3"]);

    sandbox.variables = vec![("GITHUB_OUTPUT", "github".into())];
    for flags in ["", "--json", "--split 2"] {
        sandbox
            .run(&format!("matrix large.json {flags}"))
            .await
            .fails(2, &["--split 3"]);
    }
    assert!(!sandbox.path("github").exists());
    assert_contains(
        sandbox.run("matrix none.json").await.ok().stderr,
        "has no rows",
    );
    sandbox.run("matrix large.json --split 3").await.ok();
    let written = sandbox.read("github");
    let outputs = written.lines().map(|line| line.split_once('=').unwrap());
    let outputs =
        Value::from_iter(outputs.map(|(name, value)| (name, value.parse::<Value>().unwrap())));
    assert_eq!(
        (&outputs["matrix"], &outputs["matrix_count"]),
        (&json!({ "include": [] }), &json!(0))
    );
    let rows = (1..=3).flat_map(|part| {
        assert_eq!(outputs[format!("matrix_{part}_count")], 171);
        outputs[format!("matrix_{part}")]["include"]
            .as_array()
            .unwrap()
    });
    assert!(rows.map(|row| row["n"].as_u64().unwrap()).eq(0..513));
}

#[tokio::test]
async fn explain_says_why_each_row_is_in_or_out() {
    let sandbox = with_example().await;
    let text = sandbox
        .run(&format!("matrix {EXAMPLE} -e push --explain"))
        .await
        .ok()
        .stdout;
    for (row, verdict, why) in [
        ("buck2 / mv3 / portable", "in", "extra[0] adds it"),
        (
            "cmake / dl3 / portable",
            "out",
            "rules[1] excludes it for push (too slow",
        ),
        ("cmake / lstm / xnnpack", "out", "no entry for lstm"),
        (
            "cmake / w2l / portable",
            "in",
            "linux.12xlarge by overrides[0]",
        ),
    ] {
        let line = text.lines().find(|line| line.contains(row)).unwrap();
        assert!(line.starts_with(verdict), "{line}");
        assert_contains(line, why);
    }
}

#[tokio::test]
async fn an_unknown_name_is_an_error_even_in_a_rule_that_does_not_apply() {
    let sandbox = with_example().await;
    for (right, wrong, parts) in [
        (
            r#"{ os = "macos" }"#,
            r#"{ os = "mac" }"#,
            ["rules[2]", "unknown OS `mac`"],
        ),
        (
            r#"{ event = "push" }"#,
            r#"{ event = "psuh" }"#,
            ["rules[1]", "unknown event"],
        ),
        (
            r#"{ model = "llava" }"#,
            r#"{ model = "lava" }"#,
            ["unknown model `lava`", "`llava`"],
        ),
        (
            r#"{ model = "llava" }"#,
            r#"{ modle = "llava" }"#,
            ["rules[2]", "unknown axis"],
        ),
        ("llama2 = ", "lama2 = ", ["options[0]", "`llama2`"]),
        (
            r#"["delegation"]"#,
            r#"["delegate"]"#,
            ["options[0]", "unknown flag"],
        ),
        (r#", macos = "macos-m1-stable""#, "", ["`runner`", "macos"]),
        (r#"["cmake"]"#, "[3.10]", ["axes[0].values", "quotes"]),
        (
            "timeout = 360",
            "timeout = 0",
            ["overrides[1].timeout", "minutes"],
        ),
    ] {
        sandbox.write("bad.toml", sandbox.read(EXAMPLE).replace(right, wrong));
        sandbox
            .run("matrix bad.toml -e schedule")
            .await
            .fails(2, &parts);
    }
    for (flags, part) in [
        ("", "--event"),
        ("-e push --target-os windows", "linux, macos"),
        ("-e push --max-rows 10", "50 rows"),
        ("-e push --submit", "[jobs.NAME]"),
    ] {
        sandbox
            .run(&format!("matrix {EXAMPLE} {flags}"))
            .await
            .fails(2, &[part]);
    }
}

#[cfg(feature = "real-networks")]
mod real_networks {
    use super::*;

    #[tokio::test]
    async fn the_example_gives_executorch_s_own_rows() {
        let sandbox = with_example().await;
        for os in ["linux", "macos"] {
            for event in ["pull_request", "push", "schedule"] {
                let theirs = std::fs::read(
                    crate::rig::test_data().join(format!("matrix/{os}-{event}.json")),
                );
                let ours = sandbox
                    .run(&format!(
                        "matrix {EXAMPLE} --target-os {os} -e {event} --json"
                    ))
                    .await;
                assert_eq!(
                    ours.ok().json(),
                    serde_json::from_slice::<Value>(&theirs.unwrap()).unwrap()
                );
            }
        }
    }
}
