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
    [wide]='--workers 4 --slots 1000'
    [few-slots]='--workers 1 --slots 24 --jobs 20000'
    [million]='--jobs 1000000 --history 1000000'
    [1000-workers]='--workers 1000 --slots 1 --jobs 20000'
    [9900-workers]='--workers 9900 --slots 1 --jobs 20000'
)
url=${1:?usage: bench-queue.sh DATABASE_URL [CASE...]; the cases are ${!flags[*]}}
shift
cases=("${@:-usual}")
# shellcheck source=scripts/scratch-farm.sh
. "$(dirname "$0")/scratch-farm.sh"

measure() {
    start_farm "$url"
    local words figures peak
    read -ra words <<<"${flags[$1]?is not a case}"
    figures=$("$kiln" bench queue --json "${words[@]}" | tr -d ' \n')
    peak=$(awk '/VmHWM/ { print int($2 * 1.024 / 1000) }' "/proc/$server/status")
    echo "{\"case\":\"$1\",\"coordinator_peak_mb\":$peak,${figures#\{}"
    stop_farm
}

for _ in $(seq "${ROUNDS:-1}"); do
    if [[ -n ${PEER:-} ]]; then bash -c "$PEER"; fi
    for case in "${cases[@]}"; do measure "$case"; done
done
