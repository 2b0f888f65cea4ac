#!/usr/bin/env bash
# Runs the tests that the feature `real-networks` adds, and no others.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! -d ${KILN_TEST_DATA:-}/models ]]; then
    echo "KILN_TEST_DATA must name a folder with models/, chip64/ and timing/ in it" >&2
    exit 2
fi
KILN_TEST_DATA=$(realpath "$KILN_TEST_DATA")

run() { cargo test --locked --workspace --tests "$@"; }
names() { run "$@" -- --list | sed -n 's/: test$//p' | sort; }

usual=$(names)
all=$(names --features real-networks)
mapfile -t added < <(comm -13 <(echo "$usual") <(echo "$all"))
run --features real-networks -- --exact "${added[@]}"
