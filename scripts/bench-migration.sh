#!/usr/bin/env bash
# Migrates a large farm that an older build is serving, and prints how long its jobs took meanwhile.
#
#   OLD_KILN=PATH [JOBS=1000000] scripts/bench-migration.sh postgres://USER@HOST:PORT/DB
#
# The farm has JOBS ended jobs, and as many in a paused queue. One empty job after another goes through it.
set -euo pipefail

# shellcheck source=scripts/scratch-farm.sh
. "$(dirname "$0")/scratch-farm.sh"
new=$kiln
kiln=${OLD_KILN:?name the older kiln as OLD_KILN}
start_farm "${1:?usage: bench-migration.sh DATABASE_URL}"
start_worker --slots 1
"$kiln" queues pause kiln-bench >/dev/null 2>&1
printf '[noop]\n' >"$folder/job.toml"
run_job() { "$kiln" submit "$folder/job.toml" "$@" >/dev/null 2>&1; }
run_job
run_job --queue kiln-bench --detach

for table in ended_jobs:id live_jobs:job_id; do
    psql -Xq "$KILN_DATABASE_URL" -v jobs="${JOBS:-1000000}" -v table="${table%:*}" -v id="${table#*:}" <<'SQL'
CREATE TEMPORARY TABLE copies AS SELECT job.* FROM :table AS job, generate_series(1, :jobs);
INSERT INTO :table SELECT copy.* FROM (SELECT job, row_number() OVER () AS n FROM copies AS job) AS numbered,
    jsonb_populate_record(job, jsonb_build_object(:'id', lpad(to_hex(n), 32, '0'))) AS copy;
VACUUM ANALYZE :table;
SQL
done

# time_jobs TITLE COMMAND...: runs jobs for as long as the command does.
time_jobs() {
    local since
    "${@:2}" >/dev/null &
    while kill -0 $! 2>/dev/null; do
        since=$EPOCHREALTIME
        run_job || exit
        echo "$since $EPOCHREALTIME"
    done >"$folder/times"
    wait $!
    awk '{ print $2 - $1 }' "$folder/times" | sort -n | awk -v title="$1" '{ times[NR] = $1; sum += $1 }
        END { printf "%s: %.1f s, %d jobs, median %.2f s, slowest %.2f s\n", title, sum, NR, times[int((NR + 1) / 2)], times[NR] }'
}
time_jobs before sleep 5
time_jobs migrating "$new" migrate
time_jobs after sleep 5
