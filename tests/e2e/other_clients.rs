//! The examples that reach a farm without Kiln's own client.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kiln_pim_model::zoo;

use crate::rig::*;

async fn assert_compiles(farm: &Farm, example: &mut Command) {
    let summary = Process::spawn(example).finish().await.ok().json();
    assert!(summary["interval_ns"].as_f64().unwrap() > 0.0, "{summary}");
    assert_contains(farm.read("report.html"), "Kiln pipeline</title>");
    fs::remove_file(farm.path("report.html")).unwrap();
}

#[tokio::test]
async fn curl_grpcurl_and_a_generated_python_client_each_fetch_a_result() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    farm.write("model.onnx", zoo::model("tiny").unwrap().bytes());
    let example = |name| in_repository("examples/api").join(name);
    for (program, script, line) in [
        ("curl", "curl.sh", "model.onnx"),
        ("grpcurl", "grpcurl.sh", ""),
    ] {
        // Any user of the machine can read a program's arguments.
        let real = installed(program);
        let recorder = format!(
            "echo \"$@\" >>{program}.arguments; exec {} \"$@\"",
            real.display()
        );
        farm.write_script(&format!("recorders/{program}"), &recorder);
        let mut command = farm.launch(&example(script), line);
        let jq = installed("jq");
        let recorders = farm.path("recorders");
        let folders: [&Path; 4] = [
            &recorders,
            jq.parent().unwrap(),
            "/usr/bin".as_ref(),
            "/bin".as_ref(),
        ];
        assert_compiles(
            &farm,
            command.env("PATH", env::join_paths(folders).unwrap()),
        )
        .await;
        let arguments = farm.read(&format!("{program}.arguments"));
        assert!(
            arguments.contains("127.0.0.1") && !arguments.contains(&farm.token),
            "{arguments}"
        );
    }

    let (python, protos) = (installed("python"), in_repository("proto"));
    let mut generate = farm.launch(
        &python,
        "-m grpc_tools.protoc --python_out=. --grpc_python_out=. -I",
    );
    let files = fs::read_dir(protos.join("kiln/v1")).unwrap();
    generate
        .arg(&protos)
        .args(files.map(|file| file.unwrap().path()));
    Process::spawn(&mut generate).finish().await.ok();
    let mut submit = farm.launch(&python, "");
    submit
        .arg(example("submit.py"))
        .arg("model.onnx")
        .env("PYTHONPATH", ".");
    assert_compiles(&farm, &mut submit).await;
}
