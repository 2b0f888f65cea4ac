//! What is known about clang's flags.

/// Words with white space between them.
#[derive(Clone, Copy)]
pub(crate) struct List(pub &'static str);

impl List {
    pub(crate) fn has(self, word: &str) -> bool {
        self.0.split_ascii_whitespace().any(|entry| entry == word)
    }

    pub(crate) fn starts(self, word: &str) -> bool {
        (self.0.split_ascii_whitespace()).any(|entry| word.starts_with(entry))
    }
}

/// The endings of the files that clang compiles to LLVM's IR.
pub(crate) const SOURCES: List = List("c cc cp cpp cxx c++ C CPP cppm ixx i ii m mm M cu bc ll rs");

/// Programs that take a compiler and its arguments.
pub(crate) const WRAPPERS: List = List("ccache sccache distcc icecc");

// Refused, by prefix.

pub(crate) const LOADS: List = List(
    "-load -plugin -add-plugin -fplugin -fpass-plugin -B --config -Wa, -Wl, -Wp, -Xassembler \
     -Xlinker -Xpreprocessor -fno-integrated-as -no-integrated-as -fuse-ld -cc1",
);

pub(crate) const WRITES: List = List(
    "--output -MJ -opt-record-file -fsave-optimization-record -foptimization-record-file \
     -stats-file -save-stats -ftime-trace -serialize-diagnostic --serialize-diagnostics \
     -diagnostic-log-file -stack-usage-file -fstack-usage -header-include-file -dependency-dot \
     -save-temps --save-temps -fthin-link-bitcode -fmodule-output -module-dependency-dir \
     -coverage-notes-file -ftest-coverage -as-secure-log-file -fverify-debuginfo-preserve-export \
     -fcrash-diagnostics-dir -fproc-stat-report -fcodegen-data-generate -gen-",
);

pub(crate) const READS: List = List(
    "-mlink-bitcode-file -mlink-builtin-bitcode -fprofile-sample-use -fprofile-use \
     -fprofile-instr-use -fprofile-instrument-use-path -fprofile-remapping-file -fauto-profile \
     -fmemory-profile-use -fcodegen-data-use -fembed-offload-object -fcuda-include-gpubinary \
     -fopenmp-host-ir-file-path -fbasic-block-sections=list -fsanitize-coverage-allowlist \
     -fsanitize-coverage-ignorelist -fexperimental-sanitize-metadata-ignorelist \
     -working-directory",
);

pub(crate) const RESPONSE_FILES: List = List("@");

/// A flag whose name ends in one of these takes a path.
pub(crate) const FILE_WORDS: List = List("file filename path dir directory output list");

// Left out. They matter only to the preprocessor and the front end, whose work is in the bitcode,
// or they are replaced.

pub(crate) const IGNORED_WITH_VALUE: List = List(
    "-D -U -I -F -x -include -imacros -include-pch -isystem -iquote -idirafter -isysroot \
     -iframework -iprefix -iwithprefix -iwithprefixbefore -iwithsysroot -c-isystem -cxx-isystem \
     -objc-isystem -objcxx-isystem -internal-isystem -internal-externc-isystem \
     -internal-iframework -ivfsoverlay -resource-dir --sysroot -dependency-file -MF -MT -MQ \
     -dumpdir -source-date-epoch -split-dwarf-file -split-dwarf-output",
);

pub(crate) const IGNORED: List = List(
    "-c -v -H -pipe -MD -MMD -MP -MG -MV -sys-header-deps -module-file-deps -fdepfile-entry --sysroot \
     -resource-dir --warning-suppression-mappings --embed-dir --gcc-toolchain -gsplit-dwarf \
     -fthinlto-index -fembed-bitcode -fembed-bitcode-marker -fcolor-diagnostics \
     -fdiagnostics-color -fmodule-map-file -fmodule-file -fmodule-name -fmodules-cache-path \
     -fprebuilt-module-path -fsanitize-ignorelist -fsanitize-system-ignorelist -fprofile-list \
     -fxray-attr-list -frandom-seed -fmacro-prefix-map --system-header-prefix \
     --no-system-header-prefix -pch-through-header -building-pch-with-obj",
);

pub(crate) const IGNORED_PREFIXES: List = List("-D -U -I -isystem -iquote -idirafter");

pub(crate) const REPLACED_FOR_LLVM: List =
    List("-enable-ml-inliner -ml-inliner- -ml-advisor- -thinlto-assume-merged");

// Passed on.

/// For `-cc1`, with the argument that follows.
pub(crate) const WITH_VALUE: List = List(
    "-mllvm -main-file-name -triple -aux-triple -target-cpu -tune-cpu -target-feature -target-abi \
     -target-linker-version -mrelocation-model -pic-level -mthread-model -meabi -mfloat-abi \
     -mfpmath -mregparm -mtp -msmall-data-limit -mlimit-float-precision -function-alignment \
     -stack-protector -stack-protector-buffer-size -exception-model -default-function-attr \
     -dwarf-debug-flags -record-command-line -ferror-limit -ftabstop -fbracket-depth \
     -fdiagnostics-format -fdiagnostics-show-category -fconstant-string-class \
     -darwin-target-variant-triple",
);

pub(crate) const DRIVER_WITH_VALUE: List = List("-mllvm -Xclang -target -arch --param");

/// Prefixes of flags for features, machines, debug information, warnings and optimisation.
pub(crate) const FAMILIES: List = List(
    "-f -m -g -W -O -R -std= -stdlib= -debug-info- -debugger-tuning= -dwarf- -vectorize- \
     -disable- -no- -nostd -nobuiltin -cl- -exception-model= -target-sdk-version= -pedantic",
);

/// With or without `=VALUE`.
pub(crate) const ALONE: List = List(
    "-emit-obj -w -pg -pthread -pic-is-pie -clear-ast-before-backend -discard-value-names \
     -relaxed-aliasing -pointer-tbaa -new-struct-path-tbaa -enable-noundef-analysis \
     -static-define -debug-forward-template-params -compress-debug-sections \
     --compress-debug-sections -split-stacks -cfguard -cfguard-no-checks -ehcontguard -undef -Qn \
     -Qy -Qunused-arguments --crel --gsframe --target --dependent-lib --linker-option \
     -coverage-version -vtordisp-mode -ansi -complex-range -enable-tlsdesc -regcall4 \
     -import-call-optimization -static-libclosure -traditional-cpp -inline-asm",
);

/// Their paths are only text in the object.
pub(crate) const NAMES_A_PATH: List = List(
    "-fdebug-compilation-dir -fcoverage-compilation-dir -ffile-compilation-dir -fdebug-prefix-map \
     -fcoverage-prefix-map -ffile-prefix-map -fprofile-instrument-path -fprofile-generate \
     -fprofile-instr-generate -object-file-name -coverage-data-file \
     -funique-source-file-identifier",
);

// Words in the names of `-mllvm` options.

pub(crate) const LLVM_LOADS: List = List("exec plugin");
pub(crate) const LLVM_WRITES: List =
    List("print dump dot view log interactive stats remarks summary");

/// `-mllvm` options whose value is a word.
pub(crate) const LLVM_CHOICES: List = List(
    "regalloc regalloc-enable-advisor regalloc-enable-priority-advisor enable-machine-outliner \
     x86-asm-syntax x86-align-branch arm-implicit-it aarch64-neon-syntax inline-priority-mode \
     prefer-predicate-over-epilogue vector-library attributor-enable",
);
