//! What goes to a tool, and what comes back from it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::rig::*;

async fn run(farm: &Farm, script: &str, flags: &str) -> Finished {
    farm.write("job.sh", format!("set -e\n{script}"));
    farm.run(&format!("tool bash --input job.sh {flags} -- job.sh"))
        .await
}

#[tokio::test]
async fn outputs_keep_their_links_execute_bits_and_empty_folders() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash").await;
    let script = "mkdir -p d/lib d/empty build/more; echo 1 > d/lib/a.so.1; ln -s a.so.1 d/lib/a.so
        ln -s $PWD/d/lib d/absolute; printf '#!/bin/sh' > d/run; chmod +x d/run
        echo 2 > build/more/b; ln -s ../build/more d/undeclared; ln -s d/run top";
    let job = run(&farm, script, "--output d --output top --out out --json")
        .await
        .ok()
        .json();
    let link = |name: &str| farm.path("out").join(name).read_link().unwrap();
    let targets = ["d/lib/a.so", "d/absolute", "top"].map(link);
    assert_eq!(targets, ["a.so.1", "lib", "d/run"].map(Path::new));
    let runs = |name| farm.path(name).metadata().unwrap().permissions().mode() & 0o100 != 0;
    assert!(runs("out/d/run") && !runs("out/d/lib/a.so.1"));
    assert!(farm.path("out/d/empty").is_dir());
    assert_eq!(farm.read("out/d/undeclared/b"), "2\n");
    let through_links = format!(
        "/api/v1/jobs/{}/files/d/absolute/a.so",
        job["id"].as_str().unwrap()
    );
    assert_eq!(farm.http().get(&through_links).await.json(200), 1);

    for target in ["/etc/passwd", "../.."] {
        let leaving = run(&farm, &format!("mkdir d; ln -s {target} d/l"), "--output d").await;
        leaving.fails(1, &["d/l", "a link"]);
    }
    let cycle = run(
        &farm,
        "mkdir d e; ln -s ../e d/l; ln -s . e/l",
        "--output d",
    )
    .await;
    cycle.fails(1, &["d/l/l", "a link"]);
}

#[tokio::test]
async fn a_failed_runs_half_written_output_goes_beside_the_last_good_one() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash").await;
    let flags = "--output d --out out";
    run(&farm, "mkdir d; echo good > d/a; echo good > d/b", flags)
        .await
        .ok();
    run(&farm, "mkdir d; echo half > d/a; exit 3", flags)
        .await
        .fails(1, &["exit status: 3"]);
    let read = |names: [&str; 2]| names.map(|name| farm.read(name));
    assert_eq!(
        read(["out/d/a", "out/failed-run/d/a"]),
        ["good\n", "half\n"]
    );

    // The next step of a chain keeps what it reads, and a rerun takes in its own earlier result.
    run(
        &farm,
        "cat out/d/a > c",
        "--input out/d --output c --out out",
    )
    .await
    .ok();
    run(
        &farm,
        "mkdir d; echo new > d/a",
        &format!("--input out {flags}"),
    )
    .await
    .ok();
    assert_eq!(read(["out/d/a", "out/c"]), ["new\n", "good\n"]);
    assert!(!farm.path("out/d/b").exists() && !farm.path("out/failed-run").exists());
}

#[tokio::test]
async fn a_folder_is_sent_without_its_secrets_or_what_its_links_lead_out_to() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash").await;
    let secrets = [
        "d/.env",
        "d/sub/.env.local",
        "d/.git/config",
        "d/.ssh/key",
        "key",
        "far/key",
    ];
    for name in secrets {
        farm.write(name, format!("secret in {name}"));
    }
    farm.write("d/.clang-format", "style");
    farm.write_script("d/sub/run", "echo ran");
    fs::create_dir(farm.path("d/empty")).unwrap();
    symlink("../key", farm.path("d/up")).unwrap();
    symlink(farm.path("far"), farm.path("d/far")).unwrap();
    symlink(farm.path("d/sub/run"), farm.path("d/inside")).unwrap();

    let script = "d/inside; cat d/.clang-format; test -d d/empty; test -L d/up";
    let said = run(&farm, script, "--input d").await.ok().stderr;
    for part in ["\nran\n", "\nstyle\n", "d/.git", "d/up"] {
        assert_contains(&said, part);
    }
    let is_stored = |name: &str| {
        let file = kiln_client::LocalBlob::read(&farm.path(name)).unwrap();
        !farm.stored_files(file.blob).is_empty()
    };
    assert_eq!(secrets.map(is_stored), [false; 6]);
    assert!(is_stored("d/.clang-format"));

    let named = "--input d/.env --input d --input d/up --input d/far";
    let said = run(&farm, "cat d/.env d/up d/far/key", named)
        .await
        .ok()
        .stderr;
    assert_contains(said, "secret in d/.envsecret in keysecret in far/key");
}

#[tokio::test]
async fn a_log_that_is_too_long_keeps_its_end_and_none_can_drive_the_terminal() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash").await;
    let script =
        r"echo first; head -c 8000000 /dev/zero; printf '\nthe \033]0;cause\007\n' >&2; exit 1";
    let failed = run(&farm, script, "--json").await;
    let shown = r"the \u001b]0;cause\u0007";
    let failed = failed.fails(1, &[shown]);
    let id = failed.json()["id"].as_str().unwrap().to_owned();
    let log = farm.client.log(id.parse().unwrap()).await.unwrap();
    assert_eq!(log[0].text, "first");
    assert_eq!(log.last().unwrap().text, "the \u{1b}]0;cause\u{7}");
    assert!(
        log.iter()
            .any(|line| line.text.contains("lines are left out"))
    );
    assert!(log.iter().map(|line| line.text.len()).sum::<usize>() <= 16 << 20);

    let details = farm.run(&format!("jobs show {id}")).await.ok().stdout;
    assert_contains(&details, shown);
    assert!(!(failed.stderr + &failed.stdout + &details).contains(['\u{1b}', '\u{7}']));
}

#[tokio::test]
async fn a_run_in_its_own_tree_keeps_what_it_reads_and_never_gets_its_last_outputs() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash").await;
    farm.write("src/a.c", "source");
    let flags = "--input src --output src/built --output log --out .";
    for name in ["old", "new"] {
        let script = format!("mkdir src/built; cat src/a.c | tee log > src/built/{name}");
        run(&farm, &script, flags).await.ok();
    }
    assert!(!farm.path("src/built/old").exists());
    run(
        &farm,
        "cat src/built/new > log",
        "--input src --output log --out .",
    )
    .await
    .ok();
    assert_eq!(farm.read("src/built/new"), "source");
    let in_place = run(
        &farm,
        "true",
        "--input src/built --output src/built --out .",
    )
    .await;
    in_place.fails(2, &["src/built/new", "one of the inputs"]);
}
