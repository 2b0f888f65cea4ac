//! `kiln cc` in a build: smaller code, the same code every time, and all else as without it.

use std::fs;
use std::process::{Command, Output, Stdio};

use rustix::process::Signal;

use crate::rig::corpus::*;
use crate::rig::program::*;
use crate::rig::*;

const KILN: &str = env!("CARGO_BIN_EXE_kiln");

async fn with_program() -> Sandbox {
    let sandbox = Sandbox::new().await;
    sandbox.write_program();
    sandbox
}

fn path_of(program: &str) -> String {
    installed(program).display().to_string()
}

#[tokio::test]
async fn the_built_in_policy_shrinks_a_program_alike_every_time_and_only_for_size() {
    let sandbox = with_program().await;
    let plain = sandbox.build_program(None, "", "plain");
    assert!(sandbox.build_program(Some(""), "", "first") < plain);
    sandbox.build_program(Some("--policy built-in"), "", "second");
    assert!(sandbox.bytes("first/words") == sandbox.bytes("second/words"));
    assert!(!sandbox.path("home").exists());

    let object = |launcher, flags: &str| {
        sandbox.cc(launcher, &format!("-std=c++17 {flags} -c count.cc -o a.o"));
        sandbox.bytes("a.o")
    };
    assert!(object(Some(""), "-Oz -O2") == object(None, "-O2"));
    assert!(object(Some(""), "-Oz -flto=thin") == object(None, "-Oz -flto=thin"));
    for flags in ["-Os", "-Oz -fno-exceptions -fno-asynchronous-unwind-tables"] {
        let by_default = object(Some(""), flags);
        assert!(
            by_default == object(Some("--policy built-in"), flags),
            "{flags}"
        );
        assert!(by_default != object(None, flags), "{flags}");
    }
    assert!(object(Some("--policy built-in"), "-O2") != object(None, "-O2"));
    assert!(object(Some("--policy heuristic"), "-Oz") == object(None, "-Oz"));
    sandbox.write("flags", "-Oz \"-DA=b c\"");
    assert!(
        object(Some(""), "@flags -g -grecord-command-line")
            == object(Some(""), "@flags -g -grecord-command-line")
    );
    assert!(object(Some(""), "@flags") == object(Some(""), "-Oz -fno-integrated-cc1"));
    assert!(object(Some(""), "@flags") != object(None, "@flags"));

    sandbox.cc(
        Some(""),
        &format!("{FLAGS} {LINK} main.cc split.cc count.cc -o whole"),
    );
    assert!(sandbox.check_program("whole") < plain);

    let old = format!("{} {FLAGS} -c count.cc -o", path_of("clang-19"));
    sandbox.run(&format!("cc -- {old} a.o")).await.ok();
    sandbox.tool("clang-19", &format!("{FLAGS} -c count.cc -o plain.o"));
    assert!(llvm_size(&sandbox.path("a.o")) < llvm_size(&sandbox.path("plain.o")));
}

#[tokio::test]
async fn output_diagnostics_and_exit_statuses_are_the_compiler_s() {
    let sandbox = with_program().await;
    sandbox.write(
        "warns.c",
        "#include <stddef.h>\nint f(void) { int unused; return 0; }",
    );
    sandbox.write("fails.c", "int f(void) { return missing; }");
    sandbox.write("start.s", "nop");
    sandbox.write("crash.c", "#pragma clang __debug crash");
    let run = |command: &mut Command| {
        let _ = fs::remove_file(sandbox.path("a.d"));
        let input = fs::File::open(sandbox.path("warns.c")).unwrap();
        let Output {
            status,
            stdout,
            stderr,
        } = command
            .current_dir(sandbox.path(""))
            .stdin(Stdio::from(input))
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (
            status,
            text(stdout),
            text(stderr),
            fs::read_to_string(sandbox.path("a.d")).ok(),
        )
    };
    for arguments in [
        "-Oz -Wall -fcolor-diagnostics -c warns.c -MD -MF a.d -o a.o",
        "-Oz -Werror -c start.s",
        "-Oz -Werror a.o -shared -o a.so",
        "-Oz -c fails.c",
        "-Oz -c missing.c",
        "-Oz -c @missing",
        "-Oz -E warns.c",
        "-Oz -MM warns.c",
        "-Oz -fsyntax-only warns.c",
        "-Oz -S -x c - -o -",
        "-Oz -c -o /dev/null -- warns.c",
        "-O0 -c warns.c",
        "--version",
        "",
    ] {
        let line = format!("{} {arguments}", path_of("clang-22"));
        let plain = run(Command::new(installed("clang-22")).args(arguments.split_whitespace()));
        assert_eq!(
            run(&mut sandbox.command(&format!("cc --policy built-in -- {line}"))),
            plain,
            "{arguments}"
        );
    }
    let crash = format!(
        "cc {} -Oz -fno-crash-diagnostics -c crash.c",
        path_of("clang-22")
    );
    assert!(!run(&mut sandbox.command(&crash)).0.success());
}

#[tokio::test]
async fn another_compiler_decides_for_itself_and_bad_settings_are_named() {
    let sandbox = with_program().await;
    sandbox.write(
        "a.c",
        "static int f(int n) { return n * 3; } int g(int n) { return f(n); }",
    );
    for compiler in ["clang-16", "cc"] {
        let line = format!("cc --policy built-in -- {} -Os -c a.c", path_of(compiler));
        assert_contains(
            sandbox.run(&line).await.ok().stderr,
            "not clang 19 or later",
        );
        sandbox.tool(compiler, "-Os -c a.c -o plain.o");
        assert!(sandbox.bytes("a.o") == sandbox.bytes("plain.o"));
    }
    let capture = format!("cc --capture {} --", sandbox.path("corpus").display());
    let line = format!("{capture} {} -O2 -c a.c", path_of("cc"));
    assert_contains(sandbox.run(&line).await.ok().stderr, "cannot capture");
    let line = format!(
        "{capture} {} -shared a.o -Wl,--auxiliary,nothing",
        path_of("clang-22")
    );
    assert_contains(sandbox.run(&line).await.ok().stderr, "cannot capture");
    sandbox.write("full/other", "");
    sandbox.write("policy/policy.json", "{");
    let clang = path_of("clang-22");
    for (flags, part) in [
        (format!("--policy nowhere -- {clang}"), "nowhere"),
        (format!("--policy policy -- {clang}"), "neither a policy"),
        (format!("--decisions full -- {clang}"), "kiln tune"),
        (format!("--capture corpus -- {clang}"), "absolute path"),
        (
            format!("--capture {} -- {clang}", sandbox.path("full").display()),
            "other files",
        ),
        (
            format!("--policy built-in -- sccache {clang}"),
            "sccache runs clang where",
        ),
        (
            "-- no-such-compiler".to_owned(),
            "cannot run no-such-compiler",
        ),
    ] {
        sandbox
            .run(&format!("cc {flags} -Oz -c a.c"))
            .await
            .fails(2, &[part]);
    }
}

#[tokio::test]
async fn ccache_hits_for_the_same_policy_and_only_for_that() {
    let sandbox = with_program().await;
    let ccache = |command: &mut Command| {
        output(
            command
                .env("CCACHE_DIR", sandbox.path("ccache"))
                .current_dir(sandbox.path("")),
        )
    };
    let compile = |flags: &str| {
        let words = format!(
            "{} {} {FLAGS} -c count.cc -o a.o",
            path_of("ccache"),
            path_of("clang-22")
        );
        ccache(&mut sandbox.command(&format!("cc {flags} -- {words}")));
        let statistics = ccache(Command::new(installed("ccache")).arg("--print-stats"));
        let misses = statistics
            .lines()
            .find_map(|line| line.strip_prefix("cache_miss\t"));
        (
            misses.unwrap().parse::<u32>().unwrap(),
            sandbox.bytes("a.o"),
        )
    };
    sandbox.cc(Some(""), &format!("{FLAGS} -c count.cc -o direct.o"));
    assert!(compile("") == (1, sandbox.bytes("direct.o")));
    assert!(compile("") == (1, sandbox.bytes("direct.o")));
    let never = r#"{"format": "kiln-inlining-policy", "version": 1, "inputs": [], "bias": -1, "trees": []}"#;
    sandbox.write("policy.json", never);
    let (misses, object) = compile("--policy policy.json");
    assert!(misses == 2 && object != sandbox.bytes("direct.o"));
    // This policy would inline for ever.
    sandbox.edit("policy.json", "-1", "1");
    assert_eq!(compile("--policy policy.json").0, 3);
}

#[tokio::test]
async fn cmake_and_meson_build_with_it_and_give_a_corpus() {
    let sandbox = with_program().await;
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(words CXX)\nset(CMAKE_CXX_STANDARD 17)\n\
         add_library(text STATIC split.cc count.cc)\nadd_executable(words main.cc)\ntarget_link_libraries(words text)",
    );
    sandbox.write(
        "meson.build",
        "project('words', 'cpp', default_options: ['cpp_std=c++17'])\n\
         executable('words', 'main.cc', link_with: static_library('text', 'split.cc', 'count.cc'))",
    );
    let launcher = |corpus| format!("{KILN} cc --capture {} --", sandbox.path(corpus).display());
    let tool = |name| {
        let mut command = Command::new(installed(name));
        command.current_dir(sandbox.path(""));
        command
    };
    let list = launcher("cmake-corpus").replace(' ', ";");
    let settings = [
        format!("-DCMAKE_CXX_COMPILER={}", path_of("clang++-22")),
        format!("-DCMAKE_CXX_COMPILER_LAUNCHER={list}"),
        format!("-DCMAKE_CXX_LINKER_LAUNCHER={list}"),
    ];
    output(
        tool("cmake")
            .args(["-B", "cmake", "-DCMAKE_BUILD_TYPE=MinSizeRel"])
            .args(settings),
    );
    output(tool("cmake").args(["--build", "cmake", "-j2"]));
    let compiler = format!("{} {}", launcher("meson-corpus"), path_of("clang++-22"));
    output(
        tool("meson")
            .args(["setup", "meson", "--optimization=s", "-Ddebug=false"])
            .env("CXX", compiler),
    );
    output(tool("meson").args(["compile", "-C", "meson"]));

    for system in ["cmake", "meson"] {
        let size = sandbox.check_program(&format!("{system}/words"));
        let line = format!(
            "tune --data_path {system}-corpus --out {system}-tuned --budget 5 --json --clang_path {}",
            path_of("clang-22")
        );
        let summary = sandbox.run(&line).await.ok().json()["summary"].take();
        assert_eq!(
            (&summary["modules"], &summary["program"]["name"]),
            (&3.into(), &format!("{system}/words").into())
        );
        assert!(
            summary["program"]["default_size"].as_u64().unwrap() > size,
            "{summary}"
        );
        sandbox.check_program(&format!("{system}-tuned/program"));
    }

    // The objects still hold the launcher's own options, which are no part of a module's command.
    sandbox
        .run("corpus extract cmake --out extracted")
        .await
        .ok();
    let command = |path: &str| fs::read(sandbox.path(path)).unwrap();
    assert_eq!(
        command("extracted/CMakeFiles/words.dir/main.cc.o.cmd"),
        command("cmake-corpus/cmake/CMakeFiles/words.dir/main.cc.o.cmd")
    );
}

#[tokio::test]
async fn clang_ends_when_the_launcher_is_killed() {
    let sandbox = Sandbox::new().await;
    sandbox.write("endless.ll", ENDLESS);
    let launcher = sandbox.spawn(&format!(
        "cc --policy built-in -- {} -Oz -c endless.ll",
        path_of("clang-22")
    ));
    until("clang starts", async || {
        sandbox.processes("endless.ll").len() > 1
    })
    .await;
    launcher.signal(Signal::KILL);
    until("clang ends", async || {
        sandbox.processes("endless.ll").is_empty()
    })
    .await;
}
