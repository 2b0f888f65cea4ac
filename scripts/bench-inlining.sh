#!/usr/bin/env bash
# Measures what `kiln cc` and `kiln tune` do to the programs of scripts/build-programs.sh.
#
#   scripts/bench-inlining.sh policy PROJECT...   builds without and with `kiln cc`
#   scripts/bench-inlining.sh tune PROJECT...     captures, tunes, and builds with the decisions
#
# FLAGS, CLANG and SOURCES are as for that script, so FLAGS=-flto=thin measures on top of ThinLTO.
# POLICY is given to `kiln cc --policy`, and BUDGET is tuning's (default: 50).
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(realpath "$0")")
kiln=$(realpath "${KILN:-$here/../target/release/kiln}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export KILN_HOME=$work/home SOURCES=${SOURCES:-$work/sources}
unset KILN_SERVER
launcher="$kiln cc ${POLICY:+--policy $POLICY}"

# build FOLDER PROJECT [LAUNCHER]: prints the bytes of the program and of its code, and the seconds.
build() {
    local started=$EPOCHREALTIME program=$work/$1/$2/$2
    LAUNCHER=${3:-} "$here/build-programs.sh" "$work/$1" "$2"
    echo "$(size "$program" | awk 'NR == 2 { print $1 + $2 }')" \
        "$(size -A "$program" | awk '$1 == ".text" { print $2 }')" \
        "$(awk "BEGIN { print $EPOCHREALTIME - $started }")"
}

compare() {
    awk -v name="$1" '{ printf "%-12s linked %7d to %7d (%+.2f%%), .text %+.2f%%, %.1f s to %.1f s\n",
        name, $1, $4, 100 * ($4 / $1 - 1), 100 * ($5 / $2 - 1), $3, $6 }' <<<"$2 $3"
}

if (($# < 2)) || [[ $1 != policy && $1 != tune ]]; then
    echo "usage: $0 policy|tune PROJECT..." >&2
    exit 2
fi
for wanted in "${@:2}"; do
    awk -F'; *' -v wanted="$wanted" '$1 == wanted || $2 == wanted { print $2 }' "$here/programs.txt"
done | while read -r project; do
    # The first build of a project also fetches it.
    [[ -e $SOURCES/$project.built ]] || { build plain "$project" >/dev/null && touch "$SOURCES/$project.built"; }
    plain=$(build plain "$project")
    if [[ $1 == policy ]]; then
        after=$(build policy "$project" "$launcher --")
    else
        build captured "$project" "$launcher --capture $work/captured/corpus --" >/dev/null
        "$kiln" tune --data_path "$work/captured/corpus" --out "$work/tuned" --budget "${BUDGET:-50}" \
            --clang_path "$(command -v "${CLANG:-clang-22}")" ${POLICY:+--policy_path "$POLICY"} 2>"$work/log" </dev/null |
            grep -E 'succeeded in|compiles|program  ' || { cat "$work/log" >&2; exit 1; }
        after=$(build decided "$project" "$launcher --decisions $work/tuned --")
        rm -r "$work/captured"
    fi
    compare "$project" "$plain" "$after"
done
