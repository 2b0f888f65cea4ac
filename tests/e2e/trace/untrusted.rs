//! A corpus is somebody else's input, and gets at nothing beyond itself.

use std::os::unix::fs::symlink;

use super::*;

fn including(path: &std::path::Path) -> String {
    format!(r#"module asm ".incbin \22{}\22""#, path.display())
}

#[tokio::test]
async fn clang_reads_nothing_but_its_module_and_bad_flags_never_reach_it() {
    let (farm, _worker) = farm_with_worker("").await;
    let secret = farm.write("secret", "the operator's secret");
    let stolen = farm.path("stolen");
    farm.write_corpus(&[
        ("secret", &including(&secret), ""),
        ("system", &including("/usr/include/stdio.h".as_ref()), ""),
        ("neighbour", &including("../outputs/results".as_ref()), ""),
        ("plugin", &calling(1), "-load ./x.so"),
        (
            "writer",
            &calling(2),
            &format!("-stats-file={}", stolen.display()),
        ),
        ("honest", &calling(3), ""),
    ]);
    let unconfined = fs::read(farm.compile_plainly("clang-22", "secret", &[""; 0])).unwrap();
    assert_contains(
        String::from_utf8_lossy(&unconfined),
        "the operator's secret",
    );

    assert_contains(
        trace(&farm, "").await.ok().stdout,
        "1 of 6 modules succeeded.",
    );
    let messages = column(&report(&farm)["failures"], "message");
    let parts = [
        "incbin",
        "incbin",
        "incbin",
        "has -load, which loads",
        "has -stats-file, which writes",
    ];
    for (place, part) in parts.into_iter().enumerate() {
        assert_contains(&messages[place], part);
    }
    let run = trace(&farm, "--delete_flags=-load,-stats-file").await.ok();
    assert_contains(run.stdout, "3 of 6 modules succeeded.");
    assert!(!stolen.exists());
    trace(&farm, "--additional_flags=-fpass-plugin=x.so")
        .await
        .fails(1, &["-fpass-plugin"]);
}

#[tokio::test]
async fn no_name_or_link_leads_out_of_the_corpus() {
    let sandbox = Sandbox::new().await;
    sandbox.write_corpus(&[("a", &calling(1), "")]);
    let outside = sandbox.write("outside.bc", calling(2));
    sandbox.write("outside.cmd", "-cc1\0-emit-obj\0");
    let absolute = outside.with_extension("");
    for name in ["../outside", "x/../../outside", absolute.to_str().unwrap()] {
        sandbox.write("corpus/module_paths", name);
        trace(&sandbox, "")
            .await
            .fails(2, &[name, "inside the corpus"]);
    }
    symlink("..", sandbox.path("corpus/up")).unwrap();
    symlink(outside, sandbox.path("corpus/link.bc")).unwrap();
    for name in ["up/outside", "link"] {
        sandbox.write("corpus/module_paths", name);
        trace(&sandbox, "")
            .await
            .fails(2, &[name, "leads out of the corpus"]);
    }
    assert!(!sandbox.path("home").exists());
}

#[tokio::test]
async fn without_landlock_a_farm_s_worker_and_the_embedded_one_need_permission() {
    let mut farm = Farm::start().await;
    farm.write_corpus(&[("a", &calling(1), "")]);
    let mut strict = farm.spawn_without_landlock("worker");
    assert_contains(
        strict.says("taking no trace jobs").await,
        "--allow-unconfined",
    );
    let mut command = farm.spawn(TRACE);
    command.says("lacks job kind trace").await;
    let _lenient = farm.spawn_without_landlock("worker --allow-unconfined");
    assert_contains(command.finish().await.ok().stderr, "clang runs unconfined");

    farm.variables.clear();
    let refused = farm.spawn_without_landlock(TRACE).finish().await;
    refused.fails(2, &["Landlock is missing", "KILN_ALLOW_UNCONFINED"]);
    farm.variables
        .push(("KILN_ALLOW_UNCONFINED", "true".into()));
    let embedded = farm.spawn_without_landlock(TRACE).finish().await;
    assert_contains(embedded.ok().stderr, "clang runs unconfined");
    let doctor = farm.spawn_without_landlock("doctor").finish().await;
    assert_contains(doctor.fails(3, &[]).stdout, "Landlock is missing");
}
