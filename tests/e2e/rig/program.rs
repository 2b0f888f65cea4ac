//! A small C++ program with a static library, shared templates and unused code, and its build.

use std::path::Path;
use std::process::Command;

use super::corpus::output;
use super::{Sandbox, installed};

const HEADER: &str = r#"
#include <map>
#include <string>
#include <vector>
std::vector<std::string> split(const std::string &text, char at);
std::map<std::string, int> count(const std::vector<std::string> &words);
std::string unused(const std::vector<std::string> &words);
"#;
const SOURCES: [(&str, &str); 4] = [
    (
        "main",
        r#"#include <cstdio>
        int main() {
            auto words = split("b a c a b a", ' ');
            words.push_back(words.front() + "z");
            for (auto &[word, times] : count(words)) std::printf("%s=%d ", word.c_str(), times * 1);
        }"#,
    ),
    (
        "split",
        "std::vector<std::string> split(const std::string &text, char at) {
            std::vector<std::string> words(1);
            for (char c : text) c == at ? words.push_back({}) : words.back().push_back(c);
            return words;
        }",
    ),
    (
        "count",
        "std::map<std::string, int> count(const std::vector<std::string> &words) {
            std::map<std::string, int> counts;
            for (auto &word : words) counts[word] += 1;
            return counts;
        }",
    ),
    (
        "unused",
        "std::string unused(const std::vector<std::string> &words) { return words.at(1) + words.at(2); }",
    ),
];

pub(crate) const PRINTS: &str = "a=3 b=2 bz=1 c=1 ";
pub(crate) const OBJECTS: [&str; 4] = ["main.o", "split.o", "count.o", "unused.o"];
pub(crate) const FLAGS: &str = "-Oz -std=c++17 -ffunction-sections -fdata-sections";
pub(crate) const LINK: &str = "--driver-mode=g++ -fuse-ld=lld -Wl,--gc-sections";

/// The `text` and `data` that `llvm-size` prints.
pub(crate) fn linked_size(program: &Path) -> u64 {
    let table = output(Command::new(installed("llvm-size-22")).arg(program));
    let columns = table.lines().nth(1).unwrap().split_whitespace();
    columns
        .take(2)
        .map(|bytes| bytes.parse::<u64>().unwrap())
        .sum()
}

impl Sandbox {
    pub(crate) fn write_program(&self) {
        self.write("words.h", HEADER);
        for (name, code) in SOURCES {
            self.write(
                &format!("{name}.cc"),
                format!("#include \"words.h\"\n{code}\n"),
            );
        }
    }

    /// Runs `kiln cc` with these flags, or plain clang without any. `CORPUS` is the corpus's path.
    #[track_caller]
    pub(crate) fn cc(&self, launcher: Option<&str>, arguments: &str) -> String {
        let Some(flags) = launcher else {
            return self.tool("clang-22", arguments);
        };
        let flags = flags.replace("CORPUS", self.path("corpus").to_str().unwrap());
        let clang = installed("clang-22");
        output(&mut self.command(&format!("cc {flags} -- {} {arguments}", clang.display())))
    }

    /// Builds `FOLDER/words`, sees that it works, and returns its size.
    #[track_caller]
    pub(crate) fn build_program(&self, launcher: Option<&str>, flags: &str, folder: &str) -> u64 {
        self.write(&format!("{folder}/keep"), "");
        for (name, _) in SOURCES {
            self.cc(
                launcher,
                &format!("{FLAGS} {flags} -c {name}.cc -o {folder}/{name}.o"),
            );
        }
        self.tool(
            "llvm-ar-22",
            &format!("rcs {folder}/libwords.a {folder}/split.o {folder}/count.o"),
        );
        let inputs = format!("{folder}/main.o {folder}/unused.o -L{folder} -lwords");
        self.cc(
            launcher,
            &format!("{FLAGS} {flags} {LINK} {inputs} -o {folder}/words"),
        );
        self.check_program(&format!("{folder}/words"))
    }

    /// Returns its size.
    #[track_caller]
    pub(crate) fn check_program(&self, name: &str) -> u64 {
        assert_eq!(output(&mut Command::new(self.path(name))), PRINTS);
        linked_size(&self.path(name))
    }

    pub(crate) fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} lacks {from}");
        self.write(name, text.replace(from, to));
    }
}
