//! The files that `kiln submit` reads.

use std::fs;

use crate::rig::*;

#[tokio::test]
async fn every_example_runs() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 16").await;
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap();
    let names: Vec<_> = examples
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_file())
        .map(|entry| entry.file_name().into_string().unwrap())
        // It is for `kiln matrix`, and has tests of its own.
        .filter(|name| name != "executorch-matrix.toml")
        .collect();
    assert!(names.len() >= 3);
    for name in names {
        farm.copy_example(&name);
        assert_eq!(
            farm.run(&format!("submit {name} --json")).await.ok().json()["state"],
            "succeeded"
        );
    }
}

#[tokio::test]
async fn all_formats_and_encodings_mean_the_same_job() {
    let farm = Farm::start().await;
    let toml = "name = 'no'\ntimeout = '90s'\n[requirements]\nmemory = '1 KiB'\n[noop]\n";
    let utf16 = format!("\u{feff}{toml}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files: [(&str, Vec<u8>); 5] = [
        ("a.toml", toml.into()),
        (
            "windows.TOML",
            format!("\u{feff}{}", toml.replace('\n', "\r\n")).into(),
        ),
        ("powershell.toml", utf16),
        (
            "a.yml",
            "name: no\ntimeout: 1m 30s\nrequirements: {memory: 1024}\nnoop:\n".into(),
        ),
        (
            "a.json",
            r#"{"name":"no","timeout":"90s","requirements":{"memory":1024},"noop":{}}"#.into(),
        ),
    ];
    // A key is refused for any request but the one that it was first used for.
    let mut ids = Vec::new();
    for (name, content) in files {
        farm.write(name, content);
        ids.push(
            farm.run(&format!("submit {name} --detach --idempotency-key same"))
                .await
                .ok()
                .stdout,
        );
    }
    ids.dedup();
    assert_eq!(ids.len(), 1);
    let job = farm
        .run(&format!("jobs show {} --json", ids[0]))
        .await
        .ok()
        .json();
    assert_eq!(
        (&job["name"], &job["timeout_seconds"]),
        (&"no".into(), &90.0.into())
    );
    assert_eq!(job["requirements"]["memory_bytes"], 1024);
}

#[tokio::test]
async fn a_faulty_file_gets_one_message_before_anything_starts() {
    let sandbox = Sandbox::new().await;
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    for (name, content, message) in [
        (
            "a.toml",
            "priorty = 1\n[noop]",
            "unknown key `priorty`; the nearest valid key is `priority`",
        ),
        (
            "a.yaml",
            "noop: {slep: 1s}",
            "unknown key `noop.slep`; the nearest valid key is `sleep`",
        ),
        (
            "a.json",
            r#"{"noop": {"sleep": 5}}"#,
            "`noop.sleep`: time unit needed",
        ),
        (
            "a.json",
            r#"{"priority": 1, "priority": 2, "noop": {}}"#,
            "duplicate field `priority`",
        ),
        (
            "a.toml",
            "[noop]\nfail = 'explode'",
            "choose from bad_input",
        ),
        (
            "a.toml",
            "[noop]\n[retry]\nmax_attempts = 0",
            "`retry.max_attempts`",
        ),
        (
            "a.toml",
            "queue = 'a b'\n[noop]",
            "queue has the name \"a b\"",
        ),
        ("a.toml", "name = 'x'\n[noop", "not valid TOML at line 2"),
        (
            "a.toml",
            "[noop]\nsleep =\u{a0}'1s'",
            "line 2 has a no-break space",
        ),
        (
            "a.yaml",
            "noop:\npriority: '1,5'",
            "line 2: `priority`: invalid type: string \"1,5\", expected a whole number",
        ),
        (
            "a.toml",
            "[noop]\n[labels]\n\nclang = 19.10",
            "line 4: `labels.clang`: this is read as a number",
        ),
        (
            "a.json",
            "{\"noop\": {\"children\": [\n{\"count\": 1},\n{\"count\": 1.5}]}}",
            "line 3: `noop.children[1].count`",
        ),
        (
            "a.yaml",
            "noop:\nretry: [3, 1s]",
            "line 2: `retry`: expected a table",
        ),
        ("a.toml", "", "exactly one job kind"),
        ("a.json", "[]", "must hold keys with values"),
        (
            "a.yaml",
            &format!("a0: &a0 [x]\n{bomb}"),
            "over 250000 keys and values",
        ),
        ("a.yaml", "\0\0", "not Unicode text"),
        ("a.txt", "[noop]", "must end in .toml, .yaml or .json"),
    ] {
        sandbox.write(name, content);
        sandbox
            .run(&format!("submit {name}"))
            .await
            .fails(2, &[name, message]);
    }
    sandbox
        .run("submit absent.toml")
        .await
        .fails(2, &["absent.toml", "no such file"]);
    assert!(!sandbox.path("home").exists());
}
