#!/usr/bin/env bash
# Times every list and overview of a farm that has a long history, and prints each one's p95.
#
#   [JOBS=1000000] [REQUESTS=100] scripts/bench-dashboard.sh postgres://USER@HOST:PORT/DB
#
# A tree, a failure and a cancel go through the real queue. SQL then copies them into JOBS ended
# jobs, in the week after those three, and adds a week of activity. The role must be able to create databases.
set -euo pipefail

# shellcheck source=scripts/scratch-farm.sh
. "$(dirname "$0")/scratch-farm.sh"
start_farm "${1:?usage: bench-dashboard.sh DATABASE_URL}"
start_worker --slots 500

api() { curl --silent --fail-with-body -H @<(echo "authorization: Bearer $KILN_TOKEN") "$KILN_SERVER$1" "${@:2}"; }
run() {
    local id
    id=$(api /api/v1/jobs --json "$1" | jq -r .job_id)
    api "/api/v1/jobs/$id/${2:-events}" "${@:3}" >/dev/null
    echo "$id"
}
tree=$(run '{"spec": {"noop": {"children": [{"count": 1, "spec": {"fail": "bad_input"}}, {"count": 99999, "spec": {}}]}}}')
plain=$(run '{"name": "needle", "labels": {"team": "rare"}, "spec": {"noop": {"output": "x"}}}')
run '{"queue": "rare", "spec": {"noop": {}}}' cancel --request POST >/dev/null

psql -Xq "$KILN_DATABASE_URL" -v jobs="${JOBS:-1000000}" -v plain="$plain" <<'SQL'
INSERT INTO ended_jobs (id, root_id, created_at, ended_at, children, children_succeeded, cached,
    state, queue, kind, labels, words, request, spec, result, failure)
SELECT made.id, made.id, at, at, 0, 0, false,
    CASE WHEN n % 50 = 0 THEN 'failed' ELSE 'succeeded' END, 'queue-' || n % 7,
    (ARRAY['pipeline', 'trace', 'gather', 'model'])[n % 4 + 1], jsonb_build_object('team', 'team' || n % 20),
    ARRAY['net' || n % 5000, CASE WHEN n % 4 = 2 THEN 'rows' ELSE 'mesh64' END, 'team' || n % 20,
        CASE WHEN n < :jobs / 20 THEN 'old' WHEN n < :jobs / 3 THEN 'past' ELSE 'on' END]
        || CASE WHEN n % 50 = 0 THEN ARRAY['no', 'room'] END,
    request, spec, result, CASE WHEN n % 50 = 0 THEN '\x08021207'::bytea || 'no room' END
FROM ended_jobs, generate_series(1, :jobs) AS n,
    LATERAL (SELECT now() + interval '7 days' * n / :jobs AS at) AS time,
    LATERAL (SELECT (lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0') || '7' || left(md5(n::text), 19))::uuid AS id) AS made
WHERE ended_jobs.id = :'plain';
INSERT INTO activity
SELECT date_trunc('minute', now()) - n * interval '1 minute', 98, 2, 0, array_fill(3, ARRAY[34]), 12, 90, 90, 90, 120
FROM generate_series(5, 7 * 24 * 60) AS n ON CONFLICT DO NOTHING;
VACUUM ANALYZE;
SQL

middle=$(psql -XAt "$KILN_DATABASE_URL" -c "SELECT id FROM ended_jobs WHERE created_at > now() + interval '84 hours' ORDER BY id LIMIT 1")
for path in / '/?window=7d' /jobs "/jobs?page_token=$middle" '/jobs?state=failed' '/jobs?state=cancelled' \
    '/jobs?state=running' '/jobs?kind=noop' '/jobs?queue=rare' '/jobs?kind=trace&queue=queue-3&state=failed' \
    '/jobs?label=team=team7' '/jobs?label=team=rare' '/jobs?search=mesh' '/jobs?search=net4321' '/jobs?search=needle' \
    '/jobs?search=nothing' '/jobs?search=mesh&state=cancelled' '/jobs?search=mesh&queue=rare' '/jobs?search=mesh&kind=noop' \
    '/jobs?search=mesh&kind=gather' '/jobs?label=team=team7&kind=trace' '/jobs?search=old' '/jobs?search=past' \
    '/jobs?search=team=team7' '/jobs?search=pipe' '/jobs?search=no+room' "/jobs?search=${middle:0:8}..${middle: -4}" '/jobs?state=waiting' \
    '/jobs?search=mesh+rows' '/jobs?search=past+mesh' \
    "/jobs/$tree" "/jobs?parent=$tree" \
    "/jobs?parent=$tree&state=failed" /workers /benchmarks /metrics /api/v1/jobs /api/v1/queues '/api/v1/statistics?window=7d'; do
    for _ in $(seq "${REQUESTS:-100}"); do
        api "$path" --output /dev/null --write-out '%{time_total}\n'
    done | sort -n | awk -v path="$path" '{ times[NR] = $1 } END { printf "%6.1f ms  %s\n", 1000 * times[int((NR * 95 + 99) / 100)], path }'
done
