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
        format!("earlier=1\nmodels={matrix}")
    );
    assert!(!sandbox.path("home").exists());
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
