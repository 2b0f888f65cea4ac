#!/usr/bin/env bash
# Records what this version promises: its API, in proto/releases, and a small farm's database,
# files and answers, in tests/stored/VERSION. Later versions are tested against both.
#
#   scripts/record-release.sh postgres://USER@HOST:PORT/DB
set -euo pipefail

# shellcheck source=scripts/scratch-farm.sh
. "$(dirname "$0")/scratch-farm.sh"
root=$(dirname "$0")/..
version=$("$kiln" --version | cut -d' ' -f2)
out=$root/tests/stored/$version
[[ ! -e $out ]] || { echo "$out exists, and a release's record never changes" >&2 && exit 2; }

start_farm "${1:?usage: record-release.sh DATABASE_URL}"
start_worker --worker-name recorder --pool small --slots 2 --memory 2GiB --labels rack=a4
api() { curl --silent --show-error --fail-with-body -H @<(echo "authorization: Bearer $KILN_TOKEN") "$KILN_SERVER$1" "${@:2}"; }
submit() { echo "/api/v1/jobs/$(api /api/v1/jobs --json "$1" | jq -r .job_id)"; }
run() { api "$(submit "$1")/events" >/dev/null; }

run '{"name": "naïve", "labels": {"team": "a"}, "spec": {"noop": {"log": ["hello"], "output": "text", "cacheable": true}}}'
run '{"spec": {"noop": {"log": ["hello"], "output": "text", "cacheable": true}}}'
run '{"retry": {"backoff": "0s"}, "spec": {"noop": {"fail": "crash", "fail_attempts": 1}}}'
run '{"spec": {"noop": {"children": [{"count": 1, "spec": {}}, {"count": 1, "spec": {"fail": "bad_input"}}]}}}'
run '{"spec": {"sweep": {"builtin_base": "mesh64", "axes": {"cores": [4]},
    "models": [{"name": "tiny", "pipeline": {"zoo": "tiny", "options": {"evaluation_budget": 2}}}]}}}'
run '{"spec": {"model": {"zoo": "tiny", "backend": "portable", "repeats": 3, "round_time": "0.01s"}}}'
api /api/v1/queues/paused/pause --request POST
api "$(submit '{"queue": "paused", "spec": {"noop": {}}}')/cancel" --request POST >/dev/null
submit '{"idempotency_key": "kept", "queue": "paused", "spec": {"noop": {"children": [{"count": 2, "spec": {}}]}}}' >/dev/null

mkdir -p "$out"
for path in /api/v1/jobs '/api/v1/jobs?search=naï' '/api/v1/jobs?label=team=a' /api/v1/benchmarks \
    $(psql -XAt "$KILN_DATABASE_URL" -c "SELECT '/api/v1/jobs/' || id || tail FROM jobs, unnest(ARRAY['', '/logs']) AS tail"); do
    api "$path" | jq --compact-output --arg path "$path" '{($path): del(.waiting_reason)}'
done | jq --slurp add >"$out/answers.json"
echo "$KILN_TOKEN" >"$out/token"
# Without psql's own commands, and the settings that an older or later server may lack.
pg_dump --inserts --no-owner --no-privileges "$KILN_DATABASE_URL" |
    grep -Ev '^(\\|--|$|SET (transaction_timeout|default_table_access_method))' >"$out/database.sql"
cp -r "$folder/store" "$out/store"
buf build "$root/proto" --exclude-source-info --output "$root/proto/releases/$version.binpb"
