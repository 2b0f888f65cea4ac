//! The forms that a corpus comes in.

use super::*;

#[tokio::test]
async fn both_kinds_of_index_are_read_as_people_write_them() {
    let (farm, _worker) = farm_with_worker("").await;
    let names = [
        "with space/é 模型.o",
        "-dash,\"quote\".o",
        "@at$(x)*.o",
        " padded ",
        "twin.o",
    ];
    let codes = [0, 1, 2, 3, 3].map(calling);
    let modules: Vec<_> = names
        .iter()
        .zip(&codes)
        .map(|(name, code)| (*name, &**code, ""))
        .collect();
    farm.write_corpus(&modules);
    let [a, b, c, d, e] = names;
    let list = format!("\u{feff}{a}\r\n\r\n./{b}  \r\n \n{c}\n{d}\n{e}\n{a}");
    farm.write("corpus/module_paths", list);
    let run = trace(&farm, "--output_performance_path sizes.csv")
        .await
        .ok();
    assert_contains(run.stderr, "repeats 1 names");
    assert_eq!(column(&report(&farm)["modules"], "name"), json!(names));
    let mut sizes = csv::ReaderBuilder::new();
    let sizes = sizes
        .has_headers(false)
        .from_path(farm.path("sizes.csv"))
        .unwrap();
    let cells = sizes.into_records().map(|row| row.unwrap()[0].to_owned());
    // A spreadsheet would take two of them for formulas.
    assert!(cells.eq([a, &format!("'{b}"), &format!("'{c}"), d, e]));
    let records = fs::read(farm.path("out")).unwrap();

    let describe = |rest: Value| {
        let mut description = json!({ "modules": names, "has_thinlto": false });
        description["global_command_override"] = rest;
        farm.write("corpus/corpus_description.json", description.to_string());
    };
    describe(Value::Null);
    trace(&farm, "").await.ok();
    assert_eq!(fs::read(farm.path("out")).unwrap(), records);

    fs::remove_file(farm.path("corpus/twin.o.cmd")).unwrap();
    trace(&farm, "")
        .await
        .fails(2, &["twin.o.cmd", "take the module off the list"]);
    describe(json!(["-Oz", "-fPIC"]));
    assert_contains(
        trace(&farm, "").await.ok().stdout,
        "5 of 5 modules succeeded.",
    );
    assert_eq!(farm.read_records("out").len(), 5);
    describe(json!(["<UNSPECIFIED>"]));
    trace(&farm, "")
        .await
        .fails(2, &["corpus_description.json", "<UNSPECIFIED>"]);
    describe(json!(["-Oz", "-fplugin=x.so"]));
    trace(&farm, "")
        .await
        .fails(2, &["every module", "-fplugin"]);
    for (text, part) in [
        ("{\"modules\": []}", "no modules"),
        ("{\"module\": []}", "`modules`"),
        ("{", "JSON"),
    ] {
        farm.write("corpus/corpus_description.json", text);
        trace(&farm, "")
            .await
            .fails(2, &["corpus_description.json", part]);
    }
    farm.write("empty/a.c", "");
    let elsewhere = farm.run("trace --data_path empty --output_path out").await;
    elsewhere.fails(2, &["neither", "kiln corpus extract"]);
}

#[tokio::test]
async fn a_thinlto_corpus_inlines_across_modules_as_plain_clang_does() {
    let (farm, _worker) = farm_with_worker("").await;
    farm.write(
        "build/a.c",
        "int b(int); int main(int n, char **v) { return b(n); }",
    );
    farm.write("build/b.c", "int b(int n) { return n + 1; }");
    farm.tool("clang-22", "-Oz -flto=thin -c build/a.c -o build/a.o");
    farm.tool("clang-22", "-Oz -flto=thin -c build/b.c -o build/b.o");
    let extract = "corpus extract build --out corpus";
    farm.run(extract)
        .await
        .fails(2, &["built for LTO", "--save-temps=import"]);
    let link =
        "-e main --save-temps=import --thinlto-emit-index-files build/a.o build/b.o -o build/a";
    farm.tool("ld.lld-22", link);
    farm.run(extract).await.fails(2, &["--command"]);
    farm.run(&format!("{extract} --command -Oz")).await.ok();
    trace(&farm, "").await.ok();

    let index = "-fthinlto-index=corpus/a.o.thinlto.bc -mllvm -thinlto-assume-merged";
    farm.tool(
        "clang-22",
        &format!("-c -Oz {index} -x ir corpus/a.o.bc -o plain.o"),
    );
    let plain = Digest::of(fs::read(farm.path("plain.o")).unwrap());
    let module = &report(&farm)["modules"][0];
    assert_eq!(
        (&module["inlined"], &module["object_sha256"]),
        (&json!(1), &json!(plain.to_string()))
    );

    // The index changes the result.
    farm.write("corpus/b.o.thinlto.bc", "damaged");
    assert_contains(
        trace(&farm, "").await.ok().stdout,
        "1 of 2 modules succeeded.",
    );
}

#[tokio::test]
async fn the_flags_of_ordinary_builds_pass_and_change_nothing() {
    let (farm, _worker) = farm_with_worker("").await;
    let builds = [
        (
            "cmake",
            "-DNDEBUG -I. -isystem . -O2 -g -std=gnu++17 -fPIC -fvisibility=hidden \
            -fvisibility-inlines-hidden -Wall -Werror -pthread -fcolor-diagnostics -MD -MT a.o -MF a.d",
        ),
        (
            "bazel",
            "-U_FORTIFY_SOURCE -fstack-protector -Wthread-safety -fno-omit-frame-pointer -g0 -O2 \
            -D_FORTIFY_SOURCE=1 -ffunction-sections -fdata-sections -MD -MF a.d -frandom-seed=out/a.o \
            -iquote . -no-canonical-prefixes -Wno-builtin-macro-redefined -D__DATE__=\"redacted\" \
            -fdebug-prefix-map=/a=. --sysroot=/",
        ),
        (
            "cargo",
            "-Os -ffunction-sections -fdata-sections -fPIC -gdwarf-4 -fno-omit-frame-pointer \
            -fno-exceptions -fno-rtti -I . -Wall -Wextra -w",
        ),
        (
            "hardened",
            "-Oz -g -gz -march=native -fstack-protector-strong -fstack-clash-protection \
            -ffile-prefix-map=/a=. -ftrivial-auto-var-init=zero -fno-strict-aliasing -fwrapv -fno-plt \
            -ffast-math -funroll-loops -falign-functions=32 -ftls-model=initial-exec -fno-builtin-memcpy \
            -grecord-command-line -ftemplate-depth=99 -include stddef.h -mllvm -inline-threshold=9",
        ),
    ];
    farm.write(
        "a.cc",
        "static int f(int n) { return n * 3; } int g(int n) { return f(n) + f(n + 1); }",
    );
    fs::create_dir(farm.path("build")).unwrap();
    for (name, flags) in builds {
        for clang in ["clang-19", "clang-22"] {
            let embed = "-Xclang -fembed-bitcode=all -c a.cc";
            farm.tool(clang, &format!("{flags} {embed} -o build/{name}-{clang}.o"));
        }
    }
    farm.run("corpus extract build --out corpus").await.ok();
    let run = trace(&farm, "").await.ok();
    assert!(run.stdout.contains("8 of 8 modules succeeded."), "{run:#?}");
    for module in report(&farm)["modules"].as_array().unwrap() {
        let name = module["name"].as_str().unwrap();
        let plain = fs::read(farm.compile_plainly("clang-22", name, &[""; 0])).unwrap();
        assert_eq!(
            module["object_sha256"],
            Digest::of(plain).to_string(),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_folder_of_bitcode_is_a_corpus_given_a_command() {
    let (farm, _worker) = farm_with_worker("").await;
    farm.write("corpus/a.bc", calling(1));
    farm.write("corpus/sub/b.bc", calling(2));
    trace(&farm, "").await.fails(2, &["--command"]);
    trace(&farm, "--command=-Oz").await.ok();
    let direct = report(&farm)["modules"].take();
    assert_eq!(column(&direct, "name"), json!(["a", "sub/b"]));

    farm.run("corpus extract corpus --out made --command=-Oz")
        .await
        .ok();
    // MLGO adds only the input and the output to this.
    let description = farm.read_json("made/corpus_description.json");
    assert_eq!(description["global_command_override"], json!(["-c", "-Oz"]));
    farm.run("trace --data_path made --output_path out")
        .await
        .ok();
    assert_eq!(
        column(&report(&farm)["modules"], "object_sha256"),
        column(&direct, "object_sha256")
    );
}
