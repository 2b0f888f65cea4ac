//! Making a corpus from a build folder, or from its `compile_commands.json`.

use std::fs;

use serde_json::json;

use crate::rig::corpus::*;
use crate::rig::*;

const EMBED: &str = "-Oz -Xclang -fembed-bitcode=all";

async fn with_objects() -> Sandbox {
    let sandbox = Sandbox::new().await;
    sandbox.write("build/sub dir/keep", "");
    sandbox.write("build/junk.o", "not an object");
    sandbox.write("a.c", "int a(void) { return 1; }");
    sandbox.tool("clang-22", "-c a.c -o build/plain.o");
    sandbox.tool("clang-22", &format!("{EMBED} -c a.c -o build/a.o"));
    fs::copy(
        sandbox.path("build/a.o"),
        sandbox.path("build/sub dir/b.c.o"),
    )
    .unwrap();
    sandbox
}

#[tokio::test]
async fn a_folder_s_objects_become_modules_that_compile_to_the_same_code() {
    let sandbox = with_objects().await;
    let run = sandbox.run("corpus extract build --out corpus").await.ok();
    assert_contains(&run.stderr, "build/plain.o: no embedded bitcode");
    assert_contains(&run.stderr, "build/junk.o: not ELF");
    let description = json!({ "has_thinlto": false, "modules": ["a.o", "sub dir/b.c.o"] });
    assert_eq!(
        sandbox.read_json("corpus/corpus_description.json"),
        description
    );
    let again = sandbox.compile_plainly("clang-22", "a.o", &[""; 0]);
    sandbox.tool("clang-22", "-Oz -c a.c -o direct.o");
    assert_eq!(
        fs::read(again).unwrap(),
        fs::read(sandbox.path("direct.o")).unwrap()
    );

    sandbox.write("empty/a.c", "");
    for (line, parts) in [
        ("empty --out none", ["empty", "no object files"]),
        ("corpus --out none", ["a.o.bc", "--command"]),
        ("nowhere --out none", ["nowhere", "no such file"]),
        ("a.c --out none", ["a.c", "not a list of compile commands"]),
        ("build --out a.c", ["a.c", "this is a file"]),
        (
            "build --out none --command -fplugin=x",
            ["--command", "-fplugin"],
        ),
    ] {
        sandbox
            .run(&format!("corpus extract {line}"))
            .await
            .fails(2, &parts);
    }
    assert!(!sandbox.path("none").exists());
}

#[tokio::test]
async fn compile_commands_name_the_objects_in_each_of_their_forms() {
    let sandbox = with_objects().await;
    let build = sandbox.path("build");
    let commands = json!([
        { "directory": build, "file": "../b.c", "command": "cc -O2 -o 'sub dir/b.c.o' -c ../b.c" },
        { "directory": build.join("sub dir"), "file": "b.c", "output": "../sub dir/b.c.o" },
        { "directory": ".", "file": "../a.c", "arguments": ["cc", "-c", "../a.c"] },
        { "directory": build, "file": "x.c", "arguments": ["cc", "-o", "unbuilt.o"] },
    ]);
    sandbox.write("build/compile_commands.json", commands.to_string());
    let line = "corpus extract build/compile_commands.json --out corpus --json";
    let result = sandbox.run(line).await.ok().json();
    assert_eq!(result["modules"], json!(["a.o", "sub dir/b.c.o"]));
    assert_eq!(
        column(&result["skipped"], "reason"),
        json!(["not there; build it first"])
    );
}
