//! What a module's command says that clang's features do not, and that changes what inlining gains.

use crate::flags::lists::List;

/// Parts of the names of targets whose functions have no unwind tables, or tiny ones.
const BARE_TARGETS: List = List("none elf eabi eabihf gnueabi gnueabihf wasm32 wasm64");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traits {
    /// A callee that other modules can see is then mostly an inline function, which goes with its
    /// last call. In C, and after the linker has resolved the symbols, it stays.
    pub has_inline_functions: bool,
    /// They cost each function about 40 bytes.
    pub has_unwind_tables: bool,
}

impl Traits {
    /// From the arguments of clang or of `clang -cc1`.
    pub(crate) fn of(arguments: &[String], has_inline_functions: bool) -> Self {
        let has = |flags| arguments.iter().any(|word| List(flags).starts(word));
        let last_is_off = |on: &str, off: &str| {
            arguments
                .iter()
                .rfind(|word| *word == on || *word == off)
                .is_some_and(|word| word == off)
        };
        let mut targets =
            arguments
                .iter()
                .enumerate()
                .filter_map(|(at, word)| match word.as_str() {
                    "-target" | "-triple" => arguments.get(at + 1).map(String::as_str),
                    word => word.strip_prefix("--target="),
                });
        let is_bare = targets
            .next_back()
            .is_some_and(|target| target.split('-').any(|part| BARE_TARGETS.has(part)));
        let has_tables = match has("-cc1") {
            true => has("-funwind-tables -fexceptions"),
            false => {
                let throws =
                    has_inline_functions && !last_is_off("-fexceptions", "-fno-exceptions");
                let is_off = last_is_off(
                    "-fasynchronous-unwind-tables",
                    "-fno-asynchronous-unwind-tables",
                );
                throws || has("-funwind-tables") || !(is_off || has("-ffreestanding"))
            }
        };
        Self {
            has_inline_functions,
            has_unwind_tables: has_tables && !is_bare,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unwind_tables_follow_the_flags_the_language_and_the_target() {
        for (line, is_cxx, expected) in [
            ("-Oz", false, true),
            ("-Oz -fno-asynchronous-unwind-tables", false, false),
            ("-Oz -fno-asynchronous-unwind-tables", true, true),
            (
                "-fno-asynchronous-unwind-tables -fno-exceptions",
                true,
                false,
            ),
            (
                "-fno-asynchronous-unwind-tables -fasynchronous-unwind-tables",
                false,
                true,
            ),
            ("--target=thumbv7m-none-eabi", true, false),
            (
                "-cc1 -triple x86_64-pc-linux-gnu -funwind-tables=2",
                false,
                true,
            ),
            ("-cc1 -triple x86_64-pc-linux-gnu", true, false),
        ] {
            let traits = Traits::of(&crate::flags::split(line.as_bytes()), is_cxx);
            assert_eq!(traits.has_unwind_tables, expected, "{line}");
        }
    }
}
