//! Corpora for the tests, and the programs that check what Kiln makes of them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::fixture::{build_of, fixture};
use super::{Sandbox, in_repository, installed};

pub(crate) const COMMAND: &str = "-cc1 -emit-obj -Oz";

/// Keeps clang's assembler busy for hours, and makes it grow.
pub(crate) const ENDLESS: &str =
    r#"module asm ".rept 100000\0A.rept 100000\0A.set x, 1\0A.endr\0A.endr""#;

/// A record's values, by feature.
pub(crate) type Record = BTreeMap<String, Vec<Value>>;

/// IR with two calls: one that is inlined, of a function of three blocks, and one that is not.
pub(crate) fn calling(number: usize) -> String {
    let stores = "store volatile i8 0, ptr %to\n".repeat(40);
    format!(
        "define internal void @small(i1 %if, ptr %to) {{
           br i1 %if, label %then, label %end
         then:
           store volatile i32 {number}, ptr %to
           br label %end
         end:
           ret void
         }}
         define void @large(ptr %to) minsize optsize {{ {stores} ret void }}
         define void @caller(i1 %if, ptr %to) minsize optsize {{
           call void @small(i1 %if, ptr %to)
           call void @large(ptr %to)
           ret void
         }}"
    )
}

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// The objects of Lua, and of a few of LevelDB's C++ files.
pub(crate) async fn real_build() -> PathBuf {
    let script = in_repository("scripts/build-corpus.sh");
    let clang = installed("clang-19");
    let only = r"\.c$|/(bloom|block_builder|status)\.cc$";
    let projects = ["lua", "leveldb"];
    let inputs = format!(
        "{}{}{only} {projects:?}",
        build_of(&script),
        build_of(&clang)
    );
    fixture("corpus-build", &inputs, async |folder| {
        let mut script = Command::new(&script);
        script.env("CLANG", &clang).env("ONLY", only);
        output(script.arg(folder).args(projects));
    })
    .await
}

pub(crate) fn llvm_size(object: &Path) -> u64 {
    let table = output(Command::new(installed("llvm-size-22")).arg(object));
    let row = table.lines().nth(1).unwrap();
    row.split_whitespace().next().unwrap().parse().unwrap()
}

impl Sandbox {
    /// Writes a corpus from each module's name, IR and further flags. Clang reads text as well as
    /// bitcode.
    pub(crate) fn write_corpus(&self, modules: &[(&str, &str, &str)]) {
        for (name, code, flags) in modules {
            self.write(&format!("corpus/{name}.bc"), code);
            let command = format!("{COMMAND} {flags}");
            let command = command.split_whitespace().flat_map(|word| [word, "\0"]);
            self.write(&format!("corpus/{name}.cmd"), String::from_iter(command));
        }
        let names = modules.iter().flat_map(|(name, ..)| [name, "\n"]);
        self.write("corpus/module_paths", String::from_iter(names));
    }

    pub(crate) async fn extract_real_corpus(&self) {
        let mut extract = self.command("corpus extract --out corpus");
        output(extract.arg(real_build().await));
    }

    pub(crate) fn write_script(&self, name: &str, body: &str) {
        // A file that this process had open for writing could not be run until every fork had closed it.
        let text = self.write(&format!("{name}.txt"), format!("#!/bin/sh\n{body}\n"));
        output(Command::new("cp").arg(text).arg(self.path(name)));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Runs an installed program in the sandbox.
    #[track_caller]
    pub(crate) fn tool(&self, name: &str, line: &str) -> String {
        let mut command = Command::new(installed(name));
        output(
            command
                .args(line.split_whitespace())
                .current_dir(self.path("")),
        )
    }

    /// Compiles a module of the corpus with its own command, without Kiln.
    pub(crate) fn compile_plainly(
        &self,
        clang: &str,
        name: &str,
        more: &[impl AsRef<OsStr>],
    ) -> PathBuf {
        let command = self.read(&format!("corpus/{name}.cmd"));
        let mut clang = Command::new(installed(clang));
        clang.args(command.split_terminator('\0')).args(more);
        clang.args(["-fembed-bitcode=off", "-o", "plain.o", "-x", "ir"]);
        output(
            clang
                .arg(format!("corpus/{name}.bc"))
                .current_dir(self.path("")),
        );
        self.path("plain.o")
    }

    pub(crate) fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Reads a TFRecord with a reader that is not Kiln's.
    pub(crate) fn read_records(&self, name: &str) -> Vec<Record> {
        let reader = include_str!("read_tfrecord.py");
        self.python(&format!("{reader}\nconvert({name:?}, 'records.json')"));
        serde_json::from_str(&self.read("records.json")).unwrap()
    }
}

/// One field of each row of a report's list.
pub(crate) fn column(rows: &Value, key: &str) -> Value {
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row[key].clone()).collect()
}

pub(crate) fn clang_flag(clang: &str) -> String {
    format!("--tools clang={}", installed(clang).display())
}
