#!/usr/bin/env bash
# Measures the queue on a Postgres that you name, with a fresh database and coordinator for each case.
#
#   [PEER='command'] [ROUNDS=3] scripts/bench-queue.sh postgres://USER@HOST:PORT/DB [CASE...]
#
# The role must be able to create databases. PEER, if set, is run at the start of each round.
# Prints one line of JSON for each case.
set -euo pipefail

declare -A flags=(
    [usual]=''
    [few-slots]='--workers 1 --slots 24 --jobs 20000'
    [million]='--jobs 1000000 --history 1000000'
    [1000-workers]='--workers 1000 --slots 1 --jobs 20000'
    [10000-workers]='--workers 10000 --slots 1 --jobs 20000'
)
url=${1:?usage: bench-queue.sh DATABASE_URL [CASE...]; the cases are ${!flags[*]}}
shift
cases=("${@:-usual}")
kiln=${KILN:-$(dirname "$0")/../target/release/kiln}
database=kiln_bench_$$
folder=$(mktemp -d)
server=

clean_up() {
    if [[ -n $server ]]; then
        kill "$server" && wait "$server"
        psql -Xq "$url" -c "DROP DATABASE $database WITH (FORCE)"
    fi
    server=
}
trap 'clean_up; rm -rf "$folder"' EXIT

measure() {
    psql -Xq "$url" -c "CREATE DATABASE $database" -c CHECKPOINT
    local -x KILN_DATABASE_URL KILN_SERVER KILN_TOKEN
    KILN_DATABASE_URL=$(sed -E "s|(://[^/]*)/[^?]*|\1/$database|" <<<"$url")
    "$kiln" migrate >/dev/null
    KILN_TOKEN=$("$kiln" token create --role admin)
    : >"$folder/said"
    "$kiln" server --listen 127.0.0.1:0 --store "$folder/store" --log warn >"$folder/said" &
    server=$!
    until KILN_SERVER=$(grep -o 'http.*' "$folder/said"); do
        kill -0 "$server"
        sleep 0.1
    done

    local words figures peak
    read -ra words <<<"${flags[$1]?is not a case}"
    figures=$("$kiln" bench queue --json "${words[@]}" | tr -d ' \n')
    peak=$(awk '/VmHWM/ { print int($2 * 1.024 / 1000) }' "/proc/$server/status")
    echo "{\"case\":\"$1\",\"coordinator_peak_mb\":$peak,${figures#\{}"
    clean_up
}

for _ in $(seq "${ROUNDS:-1}"); do
    if [[ -n ${PEER:-} ]]; then bash -c "$PEER"; fi
    for case in "${cases[@]}"; do measure "$case"; done
done
