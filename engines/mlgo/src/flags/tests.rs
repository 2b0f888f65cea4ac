use super::*;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

fn checked(line: &str, deleted: &str) -> Result<String, Fault> {
    let command = check(&words(line), &words(deleted), &[])?;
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
        ("-o x", "-o", "writes"),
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
        ("other.bc", "other.bc", "not a flag"),
    ];
    for (flags, name, reason) in cases {
        let through_driver = words(flags).join(" -Xclang ");
        for line in [
            format!("-cc1 -Oz {flags}"),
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
        "-Xclang -Xclang",
        "-mllvm",
    ] {
        assert!(checked(&format!("-Oz {flags}"), "").is_err(), "{flags}");
    }
}

#[test]
fn what_only_the_front_end_needs_is_left_out() {
    let line = "-cc1 -D -load -I/x -dependency-file a.d -MT a.o -sys-header-deps -Oz \
        -split-dwarf-file a.dwo -split-dwarf-output a.dwo -fembed-bitcode=all -fthinlto-index=/x \
        -mllvm -enable-ml-inliner=release -target-feature -avx -mllvm -inline-threshold=-5";
    let kept = "-cc1 -Oz -target-feature -avx -mllvm -inline-threshold=-5";
    assert_eq!(checked(line, "").unwrap(), kept);
}

#[test]
fn a_command_file_may_end_with_or_without_its_last_nul() {
    for file in [&b"-cc1\0-Oz\0"[..], b"-cc1\0-Oz", b"-cc1\0-Oz\0\r\n"] {
        assert_eq!(split(file), ["-cc1", "-Oz"]);
    }
    assert!(
        check(&split(b""), &[], &[])
            .unwrap_err()
            .message
            .contains("empty")
    );
}
