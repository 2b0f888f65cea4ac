#!/usr/bin/env bash
# Moves one large file up, down, to a worker and back from it, and prints each process's peak resident memory.
# It fails if the file comes back changed or a process passes 200 MB.
#
#   scripts/bench-blob.sh folder|presigned|proxied [SIZE]
#
# SIZE is as for `head -c` (default 5G), and six times that must be free under TMPDIR. KILN names
# the binary (default target/release/kiln). Needs GNU time, and for S3, `scripts/setup.sh --test`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/path.sh
. scripts/path.sh

route=${1:-}
size=${2:-5G}
binary=$(realpath "${KILN:-target/release/kiln}")
limit_kb=$((200000000 / 1024))
[[ $route =~ ^(folder|presigned|proxied)$ ]] || { echo "name a route: folder, presigned or proxied" >&2; exit 2; }
gnu_time=$(type -P time) || { echo "install GNU time (Debian's package: time)" >&2; exit 2; }

work=$(mktemp -d)
started=()
finish() {
    for ((n = ${#started[@]} - 1; n >= 0; n--)); do
        if kill "${started[n]}" 2>/dev/null; then wait "${started[n]}" || true; fi
    done
    rm -rf "$work"
}
trap finish EXIT
cd "$work"
# None of the user's own settings may point this at a real farm.
unset "${!KILN_@}"
export KILN_HOME=$work/home XDG_CONFIG_HOME=$work

# start NAME MARKER COMMAND...: runs it in the background, and waits until it prints MARKER.
start() {
    local log=$1.log marker=$2
    shift 2
    "$@" >"$log" 2>&1 &
    started+=($!)
    for _ in $(seq 600); do
        grep -qs "$marker" "$log" && return
        kill -0 $! 2>/dev/null || break
        sleep 0.1
    done
    cat "$log" >&2
    exit 1
}

report() {
    printf '%-18s %4d MB  %s\n' "$1" $(($2 * 1024 / 1000000)) "${3:-}"
    (($2 < limit_kb))
}

peak() { awk '/^VmHWM/ { print $2 }' "/proc/$1/status"; }

# A warning would mean that the file took another route than the one being measured.
client() {
    local name=$1 kb seconds
    shift
    "$gnu_time" -o usage -f '%M %e' "$binary" "$@" >printed 2>warnings || true
    [[ ! -s warnings ]] || { cat warnings >&2; exit 1; }
    read -r kb seconds <usage
    report "$name" "$kb" "$seconds s"
}

store=(--store "$work/store")
if [[ $route != folder ]]; then
    mkdir -p minio/kiln
    address=127.0.0.1:$((20000 + RANDOM % 10000))
    export KILN_S3_ACCESS_KEY=kiln-bench KILN_S3_SECRET_KEY=secret-$SRANDOM$SRANDOM
    start minio 'API: ' env HOME="$work" MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off \
        MINIO_ROOT_USER=$KILN_S3_ACCESS_KEY MINIO_ROOT_PASSWORD="$KILN_S3_SECRET_KEY" \
        minio server --address "$address" minio
    store=(--store s3://kiln --s3-endpoint "http://$address")
    [[ $route == presigned ]] || store+=(--no-presign)
fi

# The embedded stack only lends its Postgres and its token.
start stack 'listening on' "$binary" up --listen 127.0.0.1:0 --queues none --gc-every 0s
PGPASSWORD=$(cat "$KILN_HOME/stack/postgres.password") start server 'listening on' "$binary" server --listen 127.0.0.1:0 --adopt-store "${store[@]}" \
    --database-url "postgres://kiln@localhost/postgres?host=$KILN_HOME/stack/postgres"
server=$!
KILN_SERVER=$(sed -n 's/^listening on //p' server.log)
KILN_TOKEN=$(cat "$(sed -n 's/^admin token in //p' stack.log)")
export KILN_SERVER KILN_TOKEN
start worker 'ready for jobs' "$binary" worker --tools "truncate=$(type -P truncate)"
worker=$!

head -c "$size" /dev/urandom >in
client 'client, upload' blob put in
client 'client, download' blob get "$(cat printed)" --out back
cmp in back
rm back

# The result is one byte longer, so the store does not have it yet.
"$binary" tool truncate --input in --output in --out out -- --size +1 in >job.log 2>&1 || { cat job.log >&2; exit 1; }
truncate --size +1 in
cmp in out/in
report worker "$(peak "$worker")"
report coordinator "$(peak "$server")"
