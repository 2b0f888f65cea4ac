//! Tuning for the program that the linker makes, and using the result in the normal build.

use super::*;
use crate::rig::program::*;

const TUNE: &str = "tune --data_path corpus --out out --json";
const CAPTURE: Option<&str> = Some("--policy heuristic --capture CORPUS");

async fn farm_with_program() -> (Farm, Process) {
    let farm = Farm::start().await;
    let worker = farm.worker(&clang_flag("clang-22")).await;
    farm.write_program();
    (farm, worker)
}

async fn tune(farm: &Farm, flags: &str) -> Value {
    farm.run(&format!("{TUNE} {flags}")).await.ok().json()["summary"].take()
}

fn sizes(summary: &Value) -> [u64; 2] {
    ["default_size", "size"].map(|key| summary["program"][key].as_u64().unwrap())
}

#[tokio::test]
async fn the_report_is_the_linker_s_and_a_build_with_the_decisions_gives_that_program() {
    let (farm, _worker) = farm_with_program().await;
    let plain = farm.build_program(None, "", "plain");
    farm.build_program(CAPTURE, "", "build");
    assert!(farm.bytes("build/words") == farm.bytes("plain/words"));

    let first = tune(&farm, "--budget 6").await;
    let [default, size] = sizes(&first);
    assert_eq!((default, size), (plain, farm.check_program("out/program")));
    assert!(size < default, "{first}");
    let report = farm.read_json("out/report.json");
    assert_eq!(report["program"]["size"], size);
    let unused = &report["modules"][3];
    assert_eq!(unused["name"], "build/unused.o");
    // Of this module, the linker keeps only a template that the C++ library uses.
    let kept = unused["default_size"].as_u64().unwrap();
    assert!(
        kept < llvm_size(&farm.path("plain/unused.o")) / 2,
        "{unused}"
    );
    // Shared templates count once, so the objects' figure is below the program's.
    let texts: u64 = OBJECTS
        .iter()
        .map(|it| llvm_size(&farm.path(&format!("plain/{it}"))))
        .sum();
    assert!(
        first["default_size"].as_u64().unwrap() < default.min(texts),
        "{first}"
    );

    assert_eq!(
        farm.build_program(Some("--decisions out"), "", "again"),
        size
    );
    for name in OBJECTS {
        assert!(
            farm.bytes(&format!("again/{name}"))
                == farm.bytes(&format!("out/objects/build/{name}")),
            "{name}"
        );
    }

    // An edit that leaves clang's questions as they were, and one that changes them.
    for (from, to) in [
        ("+= 1", "+= 7"),
        ("return counts", "counts.erase(\"q\"); return counts"),
    ] {
        let original = farm.read("count.cc");
        farm.edit("count.cc", from, to);
        farm.cc(
            Some("--decisions out/decisions"),
            &format!("{FLAGS} -c count.cc -o edited.o"),
        );
        farm.cc(Some(""), &format!("{FLAGS} -c count.cc -o policy.o"));
        assert!(farm.bytes("edited.o") == farm.bytes("policy.o"), "{to}");
        farm.write("count.cc", original);
    }

    // A larger budget goes on from there, with the runs that it has left.
    let second = tune(&farm, "--budget 14").await;
    assert!(sizes(&second)[1] <= size, "{second}");
    assert_eq!(second["cached"], 0);
    assert_contains(
        farm.run(&format!("{TUNE} --budget 15")).await.ok().stderr,
        "4 modules go on from a smaller budget",
    );

    farm.edit(
        "main.cc",
        "words.push_back(",
        "if (words.size() > 99) std::puts(unused(words).c_str()); words.push_back(",
    );
    farm.build_program(CAPTURE, "", "build");
    let run = farm.run(&format!("{TUNE} --budget 15")).await.ok();
    assert_contains(&run.stderr, "tuning 1 of 4 modules");
    assert_contains(
        &run.stderr,
        "1 modules were tuned when the program used other functions",
    );
    assert_eq!(
        sizes(&run.json()["summary"])[1],
        farm.check_program("out/program")
    );
}

#[tokio::test]
async fn a_link_may_be_given_as_a_file_or_as_arguments_for_either_linker() {
    let (farm, _worker) = farm_with_program().await;
    farm.build_program(None, "-Xclang -fembed-bitcode=all", "build");
    farm.run("corpus extract build --out corpus").await.ok();
    farm.write(
        "build/start.s",
        ".globl answer\nanswer: .long 42\n.section .note.GNU-stack",
    );
    farm.tool("clang-22", "-c build/start.s -o build/start.o");
    farm.write("build/hide.map", "{ local: *; };");
    let link =
        "main.o unused.o start.o libwords.a -Wl,--gc-sections,-z,now -Wl,--version-script=hide.map";
    farm.write(
        "build/link.txt",
        format!("\u{feff}{link} -s\r\n -Wl,-Map=map -o words\r\n"),
    );
    let from_file = tune(&farm, "--budget 5 --link build/link.txt").await;
    assert_eq!(from_file["program"]["name"], "words");
    assert_eq!(sizes(&from_file)[1], farm.check_program("out/program"));

    let objects = OBJECTS.map(|name| format!("build/{name}")).join(" ");
    let shared = tune(
        &farm,
        &format!("--budget 5 -- clang++ {objects} -fuse-ld=lld -rdynamic"),
    )
    .await;
    farm.tool(
        "clang-22",
        &format!("--driver-mode=g++ {objects} -fuse-ld=lld -rdynamic -o plain"),
    );
    assert_eq!(sizes(&shared)[0], farm.check_program("plain"));

    let secret = farm.write("secret.ld", "stolen = 1;");
    farm.write("thief.ld", format!("INCLUDE {}", secret.display()));
    for (more, status, part) in [
        ("-Wl,--plugin=x.so", 2, "--plugin, which loads"),
        ("-fuse-ld=/bin/sh", 2, "-fuse-ld, which loads"),
        ("-B.", 2, "loads"),
        ("-Wl,--reproduce=x", 2, "--reproduce, which is not known"),
        ("missing.o", 2, "missing.o: it is neither a file nor"),
        ("main.cc", 2, "source file"),
        ("-lmissing", 1, "missing"),
        ("thief.ld", 1, "secret.ld"),
    ] {
        let run = farm
            .run(&format!("{TUNE} --budget 5 -- {objects} {more}"))
            .await;
        run.fails(status, &[part]);
    }
    farm.run(&format!("{TUNE} -- build/start.o"))
        .await
        .fails(2, &["none of the corpus's modules"]);
    farm.run(&format!("{TUNE} --program words"))
        .await
        .fails(2, &["has no links"]);
}

#[tokio::test]
async fn objects_that_do_not_shrink_the_program_are_not_delivered() {
    let (farm, _worker) = farm_with_program().await;
    farm.build_program(CAPTURE, "", "build");
    farm.build_program(None, "", "plain");
    // The program's size is fixed, as that of a padded image is.
    let script = "SECTIONS { .text : { *(.text* .rodata* .gcc_except_table* .data*) . = 0x10000; } /DISCARD/ : { *(.eh_frame) } }";
    farm.write("fixed.ld", script);
    let flags = "-fuse-ld=lld -nostdlib -static -T fixed.ld -Wl,--unresolved-symbols=ignore-all,--no-eh-frame-hdr";
    let summary = tune(
        &farm,
        &format!("--budget 6 -- build/count.o build/split.o {flags}"),
    )
    .await;
    assert_eq!(
        (sizes(&summary)[0], &summary["improved"]),
        (sizes(&summary)[1], &json!(0))
    );
    assert!(farm.bytes("out/objects/build/count.o") == farm.bytes("plain/count.o"));
}

#[tokio::test]
async fn tuning_and_its_decisions_work_on_top_of_thinlto() {
    let (farm, _worker) = farm_with_program().await;
    let plain = farm.build_program(None, "-flto=thin", "plain");
    farm.build_program(CAPTURE, "-flto=thin", "build");
    let summary = tune(&farm, "--budget 10").await;
    let [default, size] = sizes(&summary);
    assert_eq!((default, size), (plain, farm.check_program("out/program")));
    assert!(size < default, "{summary}");
    let launcher = Some("--policy heuristic --decisions out");
    assert_eq!(farm.build_program(launcher, "-flto=thin", "again"), size);

    farm.edit(
        "split.cc",
        "return words",
        "words.reserve(99); return words",
    );
    farm.build_program(launcher, "-flto=thin", "again");
    // The edit has moved count.o in its archive.
    farm.build_program(CAPTURE, "-flto=thin", "build");
    assert_eq!(tune(&farm, "--budget 10").await["modules"], 4);
    let modules = farm.read_json("out/report.json")["modules"].take();
    let count = modules
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"].as_str().unwrap().ends_with("/count.o"));
    assert_eq!(count.unwrap()["cached"], true);

    // As Meson links, without -O, and with a cache that a link without Kiln has filled.
    let link = format!("{LINK} -flto=thin plain/main.o plain/libwords.a -o cached");
    let size_with = |launcher, flags| {
        farm.cc(launcher, &format!("{link} {flags}"));
        farm.check_program("cached")
    };
    let (cache, policy) = ("-Wl,--thinlto-cache-dir=cache", Some("--policy built-in"));
    assert_ne!(size_with(None, cache), size_with(policy, cache));
    assert_eq!(size_with(policy, ""), size_with(policy, cache));
    assert_eq!(size_with(Some(""), "-Oz"), size_with(None, "-Oz"));
    let full = |launcher| farm.build_program(launcher, "-flto", "full");
    let plain = full(None);
    assert!(full(Some("")) == plain && full(policy) != plain);
}

#[tokio::test]
async fn a_library_keeps_its_name_and_a_stranger_with_a_module_s_name_stays_in_the_program() {
    let (farm, _worker) = farm_with_program().await;
    farm.build_program(None, "-Xclang -fembed-bitcode=all", "build");
    farm.run("corpus extract build --out corpus").await.ok();
    farm.write("vendor/count.c", "int vendor_count(void) { return 7; }");
    farm.tool("clang-22", "-c vendor/count.c -o vendor/count.o");
    farm.tool("llvm-ar-22", "rcs vendor/libvendor.a vendor/count.o");
    farm.tool(
        "clang-22",
        &format!("{FLAGS} -fPIC -shared split.cc -o vendor/libsplit.so"),
    );
    farm.tool("clang-22", &format!("{FLAGS} -c count.cc -o count.o"));
    let link = format!(
        "build/main.o count.o -uvendor_count -Lvendor -lvendor -lsplit -Wl,-R,{}",
        farm.path("vendor").display()
    );
    tune(&farm, &format!("--budget 5 -- {link}")).await;
    farm.check_program("out/program");
    assert_contains(farm.tool("llvm-nm-22", "out/program"), "T vendor_count");
    let report = farm.read_json("out/report.json");
    assert_eq!(report["modules"][0]["name"], "count.o");
    assert_ne!(report["modules"][0]["default_size"], 0);
}
