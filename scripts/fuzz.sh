#!/usr/bin/env bash
# Runs the tests in the `fuzz` modules under libFuzzer, one on each core, and prints how each ended.
#
#   [SECONDS_EACH=600] scripts/fuzz.sh [TEST...]
#
# It needs jq, and libFuzzer from clang's runtime (Debian's libclang-rt-22-dev; CLANG names another
# clang). Logs, inputs and any failing input are kept in target/fuzz. To see a failure again:
#
#   KILN_FUZZ_REPLAY=/path/to/input cargo test --workspace fuzz::TEST
set -euo pipefail

# Cargo calls this script in place of rustc, for the workspace's own crates.
if [[ ${1:-} == *rustc ]]; then
    [[ " $* " =~ --crate-name\ kiln|\ --test\  ]] || exec "$@"
    link=(-Clink-arg={"$LIBFUZZER",-lstdc++,-lm,-lc})
    # These have no parser, and take long to build.
    [[ ! " $* " =~ --crate-name\ kiln(_pim|_worker)?\  ]] || exec "$@" -Copt-level=0 "${link[@]}"
    exec "$@" --cfg fuzzing -Cpasses=sancov-module \
        -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table,trace-compares} "${link[@]}"
fi

script=$(realpath "$0")
cd "$(dirname "$script")/.."
runtime=$("${CLANG:-clang-22}" --print-resource-dir)
LIBFUZZER=$(find -L "$runtime" -name 'libclang_rt.fuzzer_no_main*.a' -path "*$(uname -m)*" -print -quit)
export LIBFUZZER=${LIBFUZZER:?install the runtime of clang, such as libclang-rt-22-dev}

programs=$(RUSTC_WORKSPACE_WRAPPER=$script cargo test --locked --workspace --lib --test gather --test machine --test model \
    --no-run --message-format json-render-diagnostics | jq -r 'select(.profile.test and .executable) | .executable')

fuzz() {
    local program=$1 test=$2 folder=$PWD/target/fuzz/${2##*:}
    mkdir -p "$folder/inputs"
    KILN_FUZZ_FLAGS=$(printf '%s\n' "-max_total_time=${SECONDS_EACH:-600}" -timeout=20 -max_len=16384 \
        -close_fd_mask=1 "-artifact_prefix=$folder/" "$folder/inputs") \
        "$program" --exact "$test" --nocapture >"$folder/log" 2>&1 ||
        { echo "$test FAILED; see $folder/log" && return 1; }
    echo "$test: $(grep '^Done' "$folder/log")"
}
export -f fuzz

wanted=$(IFS='|' && echo "${*:-.*}")
# shellcheck disable=SC2016 # The inner shell expands it.
for program in $programs; do
    "$program" --list | sed -En "s#^(.*fuzz::($wanted)): test\$#$program\n\1#p"
done | xargs -d '\n' -n 2 -P "$(nproc)" bash -c 'fuzz "$@"' -
