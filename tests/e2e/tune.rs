//! Tuning: smaller objects that still work, decisions that replay, and a budget that holds.

mod linked;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::corpus::*;
use crate::rig::*;

const INTERPRETER: &str = r#"
#include <stdio.h>
#include "lauxlib.h"
#include "lualib.h"
int main(int count, char **words) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    return luaL_dofile(lua, words[1]) && fputs(lua_tostring(lua, -1), stderr);
}"#;

const SCRIPT: &str = r#"
local sieve, primes = {}, {}
for n = 2, 20000 do
  if not sieve[n] then
    primes[#primes + 1] = n
    for m = n * n, 20000, n do sieve[m] = true end
  end
end
table.sort(primes, function(a, b) return a > b end)
local squares = coroutine.wrap(function() for n = 1, 3 do coroutine.yield(n * n) end end)
local weak = setmetatable({ {} }, { __mode = "v", __index = function() return "gone" end })
collectgarbage()
local twice = load(string.dump(function(n) return n << 1 end))
print(#primes, primes[1], squares() + squares() + squares(), weak[1], twice(21),
  (("a1b22"):gsub("%d+", "<%0>")), ("%.3f"):format(math.pi), utf8.len("añb"), (pcall(error)))
"#;

/// The object that clang makes from the delivered decisions, with no host.
fn replay(sandbox: &Sandbox, clang: &str, name: &str) -> Vec<u8> {
    let decisions = fs::read(sandbox.path(&format!("out/decisions/{name}.in")));
    sandbox.write("replay.in", decisions.unwrap());
    let flags = [
        "-enable-ml-inliner=release",
        "-ml-advisor-size-increase-threshold=1000",
        "-inliner-interactive-channel-base=replay",
    ];
    let flags = flags.map(|flag| ["-mllvm", flag]);
    fs::read(sandbox.compile_plainly(clang, name, flags.as_flattened())).unwrap()
}

/// Checks each module's files against plain clang, and returns the report.
fn check_delivery(sandbox: &Sandbox, clang: &str) -> Value {
    let report = sandbox.read_json("out/report.json");
    let records = sandbox.read_records("out/trace.tfrecord");
    for module in report["modules"].as_array().unwrap() {
        let name = module["name"].as_str().unwrap();
        let object = sandbox.path(&format!("out/objects/{name}"));
        let [size, default] = ["size", "default_size"].map(|key| module[key].as_u64().unwrap());
        let plain = fs::read(sandbox.compile_plainly(clang, name, &[""; 0])).unwrap();
        assert!(size <= default, "{name}");
        assert_eq!(
            plain != fs::read(&object).unwrap(),
            size < default,
            "{name}"
        );
        assert!(
            replay(sandbox, clang, name) == fs::read(object).unwrap(),
            "{name}"
        );

        let Some(record) = module["record"]
            .as_u64()
            .map(|place| &records[place as usize])
        else {
            continue;
        };
        let answers = record["inlining_decision"].iter();
        let answers = answers.flat_map(|answer| answer.as_i64().unwrap().to_ne_bytes());
        assert!(
            answers.eq(fs::read(sandbox.path("replay.in")).unwrap()),
            "{name}"
        );
        let reward = 1.0 - (size as f64 + 0.01) / (default as f64 + 0.01);
        assert!(
            record["reward"]
                .iter()
                .all(|step| (step.as_f64().unwrap() - reward).abs() < 1e-6)
        );
        assert!(
            record["callee_basic_block_count"]
                .iter()
                .all(|count| count != 0)
        );
        assert_eq!(
            record["inlining_decision"] != record["inlining_default"],
            size < default
        );
    }
    report
}

#[tokio::test]
async fn a_tuned_lua_is_smaller_and_still_runs_scripts() {
    let farm = Farm::start().await;
    let _worker = farm.worker(&clang_flag("clang-22")).await;
    farm.extract_real_corpus().await;
    let line = "tune --data_path corpus --module_filter lua/ --out out --budget 6";
    let printed = farm.run(line).await.ok().stdout;
    assert_contains(&printed, "32 of 32 modules succeeded.");
    assert_contains(&printed, "not measured; give its link");
    let report = check_delivery(&farm, "clang-22");
    assert_eq!(report["program"], Value::Null);
    let total = |key: &str| report["totals"][key].as_u64().unwrap();
    assert!(
        total("size") < total("default_size"),
        "{}",
        report["totals"]
    );
    assert!(
        (5 * 32..=6 * 32).contains(&total("compiles")),
        "{}",
        report["totals"]
    );

    // Kiln also counts each function's padding and its row in the index of the unwind tables.
    let saving = |module: &Value| {
        let name = module["name"].as_str().unwrap();
        let plain = llvm_size(&farm.compile_plainly("clang-22", name, &[""; 0]));
        plain as f64 - llvm_size(&farm.path(&format!("out/objects/{name}"))) as f64
    };
    let saved: f64 = report["modules"]
        .as_array()
        .unwrap()
        .iter()
        .map(saving)
        .sum();
    let reported = (total("default_size") - total("size")) as f64;
    assert!(
        (0.5..1.1).contains(&(saved / reported)),
        "{saved} of {reported}"
    );

    let objects = fs::read_dir(farm.path("out/objects/lua")).unwrap();
    let mut link = Command::new("cc");
    link.arg(farm.write("lua.c", INTERPRETER))
        .arg("-I")
        .arg(real_build().await.join("lua"));
    link.args(objects.map(|object| object.unwrap().path()));
    output(link.args(["-lm", "-o"]).arg(farm.path("lua")));
    let printed = output(Command::new(farm.path("lua")).arg(farm.write("script.lua", SCRIPT)));
    assert_eq!(
        printed,
        "2262\t19997\t14\tgone\t42\ta<1>b<22>\t3.142\t3\tfalse\n"
    );

    let again = farm.run(&format!("{line} --json")).await.ok().json();
    assert_eq!(
        (&again["children"], &again["summary"]["cached"]),
        (&Value::Null, &json!(32))
    );
    assert_eq!(again["summary"]["size"], total("size"));
}

#[tokio::test]
async fn tuning_works_around_clang_19_and_goes_on_after_a_failure() {
    let farm = Farm::start().await;
    let _worker = farm.worker(&clang_flag("clang-19")).await;
    farm.extract_real_corpus().await;
    farm.write("corpus/leveldb/status.cc.o.bc", "damaged");
    farm.write(
        "jobs/job.toml",
        "[tune]\ndata_path = '../corpus'\nmodule_filter = 'leveldb'\nbudget = 14\npolicy_path = 'built-in'",
    );
    assert_contains(
        farm.run("submit jobs/job.toml --out out").await.ok().stdout,
        "2 of 3 modules succeeded.",
    );
    let report = check_delivery(&farm, "clang-19");
    assert!(report["totals"]["improved"] != 0, "{report:#}");
    assert_eq!(
        column(&report["failures"], "name"),
        json!(["leveldb/status.cc.o"])
    );
    let page = farm.read("out/report.html");
    for part in [
        "2 of 3 modules succeeded",
        "expected top-level entity",
        "leveldb/bloom.cc.o",
        "<svg",
    ] {
        assert_contains(&page, part);
    }
    let stingy = farm
        .run("tune --data_path corpus --out out --budget 4")
        .await;
    stingy.fails(2, &["budget", "at least 5"]);
}

#[tokio::test]
async fn tuning_fails_when_most_modules_do() {
    let farm = Farm::start().await;
    let _worker = farm.worker(&clang_flag("clang-22")).await;
    farm.write_corpus(&[
        ("good", &calling(1), ""),
        ("garbage", "no IR at all", ""),
        ("plugin", &calling(2), "-load ./x.so"),
        ("unknown", &calling(3), "-fno-such-flag"),
    ]);
    let line = "tune --data_path corpus --out out --budget 5 --json";
    let run = farm.run(line).await;
    let job = run.fails(1, &["3 of 4 modules failed", "garbage"]).json();
    assert_eq!(job["state"], "failed");
    farm.run(&format!("{line} --module_filter good")).await.ok();
}
