#!/usr/bin/env bash
# Times `kiln trace` beside plain clang, or sends a large corpus through it and samples its memory.
# Both run on a stack of their own that is already up.
#
#   scripts/bench-compile.sh speed CORPUS [ROUNDS]
#   scripts/bench-compile.sh memory MODULES
#
# CLANG names the compiler (default: clang-22), and SLOTS how many run at once (default: all cores).
set -euo pipefail

kiln=${KILN:-$(dirname "$0")/../target/release/kiln}
clang=$(command -v "${CLANG:-clang-22}")
slots=${SLOTS:-$(nproc)}
work=$(mktemp -d)
export KILN_HOME=$work/home
unset KILN_SERVER
stack=
trap 'stop_stack; rm -rf "$work"' EXIT

# A new stack has an empty store and an empty cache.
start_stack() {
    rm -rf "$KILN_HOME"
    : >"$work/up"
    "$kiln" up --listen 127.0.0.1:0 --slots "$slots" --tools "clang=$clang" >"$work/up" 2>&1 &
    stack=$!
    until grep -q '^listening' "$work/up"; do
        kill -0 "$stack" || { cat "$work/up" >&2; exit 1; }
        sleep 0.1
    done
}

stop_stack() {
    if [[ -n $stack ]]; then kill "$stack" && wait "$stack"; fi
    stack=
}

seconds() {
    local started=$EPOCHREALTIME
    "$@" >"$work/last" 2>&1 || { cat "$work/last" >&2; exit 1; }
    awk "BEGIN { printf \"%.2f\", $EPOCHREALTIME - $started }"
}

trace() { "$kiln" trace --data_path "$1" --output_path "$work/trace.tfrecord"; }

# A response file for each module, the largest first, so that xargs starts nothing but clang.
write_commands() {
    local count=0 module
    while IFS= read -r module; do
        count=$((count + 1))
        {
            tr '\0' '\n' <"${module%.bc}.cmd" | tail -n +2
            printf '%s\n' -fembed-bitcode=off -x ir "$module" -o "$work/$count.o"
        } | sed 's/["\\]/\\&/g; s/.*/"&"/' >"$work/$count.arguments"
        echo "@$work/$count.arguments"
    done < <(find "$1" -name '*.bc' -printf '%s %p\n' | sort -rn | cut -d' ' -f2-)
}

speed() {
    local corpus=$1 round plain cold repeat
    write_commands "$corpus" >"$work/commands"
    for ((round = 1; round <= ${2:-3}; round++)); do
        start_stack
        plain=$(seconds xargs -a "$work/commands" -P "$slots" -n 1 "$clang" -cc1)
        cold=$(seconds trace "$corpus")
        repeat=$(seconds trace "$corpus")
        stop_stack
        awk "BEGIN { printf \"xargs $plain s, cold $cold s (%.2fx), repeat $repeat s (%.3fx)\n\", $cold / $plain, $repeat / $plain }"
    done
    tail -n 1 "$work/last"
}

# Each module is IR text with three call sites, and differs from all others.
write_small_modules() {
    mkdir "$work/corpus"
    awk -v count="$1" -v folder="$work/corpus" 'BEGIN {
        for (n = 0; n < count; n++) {
            file = folder "/m" n
            printf "define internal i32 @f(i32 %%x) {\n%%y = mul i32 %%x, %d\nret i32 %%y\n}\n", n + 2 >(file ".bc")
            print "define i32 @g(i32 %a) {\n%b = call i32 @f(i32 %a)\n%c = call i32 @f(i32 %b)" >(file ".bc")
            print "%d = call i32 @f(i32 %c)\nret i32 %d\n}" >(file ".bc")
            close(file ".bc")
            print "m" n >(folder "/module_paths")
        }
    }'
    printf '{"modules": [%s], "global_command_override": ["-cc1", "-emit-obj", "-Oz"]}\n' \
        "$(sed 's/.*/"&"/' "$work/corpus/module_paths" | paste -sd,)" >"$work/corpus/corpus_description.json"
}

peak_kib() { awk '/^VmHWM/ { print $2 }' "/proc/$1/status" 2>/dev/null || true; }

memory() {
    local command process peak job=0 client=0 started=$SECONDS
    write_small_modules "$1"
    start_stack
    "$kiln" trace --data_path "$work/corpus" --output_path "$work/trace.tfrecord" >"$work/last" 2>"$work/progress" &
    command=$!
    while peak=$(peak_kib "$command") && [[ -n $peak ]]; do
        client=$peak
        for process in $(pgrep --parent "$stack" --full run-attempt); do
            peak=$(peak_kib "$process")
            ((${peak:-0} <= job)) || job=$peak
        done
        sleep 0.1
    done
    wait "$command" || { cat "$work/progress" >&2; exit 1; }
    cat "$work/last"
    echo "in $((SECONDS - started)) s; a TFRecord of $(($(stat -c %s "$work/trace.tfrecord") >> 20)) MiB"
    echo "peak resident MiB: command $((client >> 10)), coordinator with worker $(($(peak_kib "$stack") >> 10))," \
        "largest job process $((job >> 10))"
}

case ${1:-} in
    speed) speed "${2:?name a corpus}" "${3:-}" ;;
    memory) memory "${2:?give the number of modules}" ;;
    *)
        echo "usage: $0 speed CORPUS [ROUNDS] | memory MODULES" >&2
        exit 2
        ;;
esac
