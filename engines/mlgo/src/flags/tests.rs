use super::*;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

fn checked(line: &str, deleted: &str) -> Result<String, Fault> {
    let edits = Edits {
        deleted: words(deleted),
        ..Edits::default()
    };
    let command = check(&words(line), &edits)?;
    Ok(command.arguments().join(" "))
}

#[test]
fn a_flag_that_reaches_outside_is_refused_by_name_however_it_is_passed() {
    let cases = [
        ("-load x.so", "-load", "loads"),
        ("-fpass-plugin=x.so", "-fpass-plugin", "loads"),
        ("-plugin x", "-plugin", "loads"),
        ("-add-plugin x", "-add-plugin", "loads"),
        ("@more", "@more", "arguments from a file"),
        ("-triple @more", "-triple", "arguments from a file"),
        ("-triple -fpass-plugin=x", "-triple", "loads"),
        ("-ox", "-ox", "writes"),
        ("-opt-record-file x", "-opt-record-file", "writes"),
        ("-stats-file=x", "-stats-file", "writes"),
        ("-ftime-trace=x", "-ftime-trace", "writes"),
        (
            "-serialize-diagnostic-file x",
            "-serialize-diagnostic-file",
            "writes",
        ),
        ("-diagnostic-log-file x", "-diagnostic-log-file", "writes"),
        ("-stack-usage-file x", "-stack-usage-file", "writes"),
        ("-save-temps=obj", "-save-temps", "writes"),
        ("-fthin-link-bitcode=x", "-fthin-link-bitcode", "writes"),
        ("-mlink-bitcode-file x", "-mlink-bitcode-file", "reads"),
        ("-fprofile-sample-use=x", "-fprofile-sample-use", "reads"),
        ("-mllvm -info-output-file=1", "-info-output-file", "writes"),
        (
            "-mllvm -ir-dump-directory=x",
            "-ir-dump-directory",
            "writes",
        ),
        (
            "-mllvm -print-changed-diff-path=x",
            "-print-changed-diff-path",
            "writes",
        ),
        ("-mllvm -exec-on-ir-change=x", "-exec-on-ir-change", "runs"),
        ("-mllvm --load=x.so", "--load", "loads"),
        ("-mllvm @more", "@more", "arguments from a file"),
        ("-mllvm -novel=x", "-novel", "not known"),
        ("-fnovel=/etc/x", "-fnovel", "not known"),
        ("-fnovel-file=x", "-fnovel-file", "not known"),
        ("-emit-llvm", "-emit-llvm", "not known"),
    ];
    for (flags, name, reason) in cases {
        let through_driver = words(flags).join(" -Xclang ");
        for line in [
            format!("-cc1 -emit-obj -Oz {flags}"),
            format!("-Oz -Xclang {through_driver}"),
        ] {
            let message = checked(&line, "").unwrap_err().message;
            assert!(message.contains(&format!("has {name},")), "{message}");
            assert!(message.contains(reason), "{message}");
            let rest = checked(&line, name).unwrap();
            assert!(rest.ends_with("-Oz"), "{line} gave {rest}");
        }
    }
    for flags in [
        "-B.",
        "-fplugin=x.so",
        "-Wa,-x",
        "--config=x",
        "-Xclang -o -Xclang x",
        "-Xclang other.bc",
        "-Xclang -Xclang",
        "-mllvm",
    ] {
        assert!(checked(&format!("-Oz {flags}"), "").is_err(), "{flags}");
    }
}

#[test]
fn what_only_the_front_end_needs_is_left_out() {
    let line = "-cc1 -emit-obj -D -load -I/x -dependency-file a.d -MT a.o -sys-header-deps -Oz \
        -split-dwarf-file a.dwo -split-dwarf-output a.dwo -fembed-bitcode=all -fthinlto-index=/x \
        -mllvm -enable-ml-inliner=release -target-feature -avx -mllvm -inline-threshold=-5";
    let kept = "-cc1 -emit-obj -Oz -target-feature -avx -mllvm -inline-threshold=-5";
    assert_eq!(checked(line, "").unwrap(), kept);
}

#[test]
fn a_command_file_may_end_with_or_without_its_last_nul() {
    for file in [&b"-cc1\0-Oz\0"[..], b"-cc1\0-Oz", b"-cc1\0-Oz\0\r\n"] {
        assert_eq!(split(file), ["-cc1", "-Oz"]);
    }
    assert!(
        check(&split(b""), &Edits::default())
            .unwrap_err()
            .message
            .contains("empty")
    );
}

#[test]
fn a_command_as_people_save_it_is_the_clean_one() {
    let of = |file: &str| check(&split(file.as_bytes()), &Edits::default());
    let driver = of("-Oz\0-fPIC\0").unwrap();
    for file in [
        "clang\0-Oz\0-fPIC\0",
        "ccache\0/usr/bin/clang++-19\0-Oz\0-c\0src/a.cc\0-o\0a.o\0-fPIC\0",
        "\u{feff}cc -Oz -DNAME='\"a b\"' \\\r\n  -fPIC -c 'my dir/a.c' -oa.o\r\n",
        "-Oz\n-fPIC\n",
        "-Oz -fPIC -x ir a.bc\0",
    ] {
        assert_eq!(of(file).unwrap(), driver, "{file:?}");
    }
    let cc1 = of("-cc1\0-emit-obj\0-triple\0x86_64\0-main-file-name\0a.c\0").unwrap();
    assert_eq!(cc1.arguments().len(), 6);
    for file in [
        "-emit-obj\0-triple\0x86_64\0-main-file-name\0a.c\0",
        "-triple x86_64 -main-file-name a.c",
        r#" "/usr/bin/clang" "-cc1" "-emit-obj" "-triple" "x86_64" "-main-file-name" "a.c" "-o" "a.o" "-x" "c" "a.c""#,
    ] {
        assert_eq!(of(file).unwrap(), cc1, "{file:?}");
    }
    let message = of("cd build && clang -Oz").unwrap_err().message;
    assert!(message.contains("`cd`, which is neither"), "{message}");
}

#[test]
fn a_flag_whose_value_is_replaced_must_be_there_once() {
    let replaced = [("-target-cpu", "znver3"), ("-fvisibility", "hidden")];
    let edits = Edits {
        replaced: replaced
            .map(|(flag, value)| (flag.into(), value.into()))
            .into(),
        ..Edits::default()
    };
    let checked = check(
        &words("-cc1 -emit-obj -target-cpu x86-64 -fvisibility=default"),
        &edits,
    );
    assert_eq!(
        checked.unwrap().arguments()[2..],
        ["-target-cpu", "znver3", "-fvisibility=hidden"]
    );
    let message = check(&words("-cc1 -target-cpu x86-64"), &edits)
        .unwrap_err()
        .message;
    assert!(message.contains("-fvisibility 0 times"), "{message}");
}

#[test]
fn a_file_with_a_compiler_in_its_name_is_no_compiler() {
    for word in words("clang++-22.1 /opt/x.y/bin/cc x86_64-apple-darwin20.4-clang ccache") {
        assert!(is_program(&word), "{word}");
    }
    for word in words("gcc-x.o cc-1.cc.o my-gcc-lib.so.1 lib/clang-rt.a cc-main.c") {
        assert!(!is_program(&word), "{word}");
    }
}
