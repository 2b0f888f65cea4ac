# shellcheck shell=bash
# Source this for a farm that is removed at exit: a fresh database, a coordinator, and any workers.
kiln=${KILN:-$(dirname "$0")/../target/release/kiln}
folder=$(mktemp -d)
database=kiln_bench_$$
processes=()
postgres=

# start_farm DATABASE_URL: exports the farm's variables, and sets $server to the coordinator's id.
start_farm() {
    psql -Xq "$1" -c "CREATE DATABASE $database" -c CHECKPOINT
    postgres=$1
    KILN_DATABASE_URL=$(sed -E "s|(://[^/]*)/[^?]*|\1/$database|" <<<"$1")
    unset KILN_SERVER
    export KILN_DATABASE_URL KILN_SERVER KILN_TOKEN
    "$kiln" migrate >/dev/null
    KILN_TOKEN=$("$kiln" token create --role admin)
    : >"$folder/said"
    "$kiln" server --listen 127.0.0.1:0 --store "$folder/store" --log warn >"$folder/said" &
    server=$!
    processes=("$server")
    until KILN_SERVER=$(grep -o 'http.*' "$folder/said"); do
        kill -0 "$server"
        sleep 0.1
    done
}

start_worker() {
    "$kiln" worker --work-dir "$folder/work" --log warn "$@" &
    processes=("$!" "${processes[@]}")
}

stop_farm() {
    local process
    for process in "${processes[@]}"; do kill "$process" && wait "$process"; done
    [[ -z $postgres ]] || psql -Xq "$postgres" -c "DROP DATABASE $database WITH (FORCE)"
    processes=()
    postgres=
}
trap 'stop_farm; rm -rf "$folder"' EXIT
