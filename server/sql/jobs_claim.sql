-- Leases the first $10 jobs in queue order to the workers $1, round-robin. The workers all have the
-- same offer, free slots ($5) and free memory ($6). Each gets its assigned jobs up to the first
-- that does not fit. Every filter comes before the limit, so other workers' jobs never use it up.
--
-- A job may fit a worker's total slots ($7) and memory ($8), but not what is free. The worker then
-- takes no later job, and so reserves capacity for it. If that is the worker's first job, it is
-- returned as attempt 0. Reserving idles slots, so one worker (in `holders`) does it at first, and
-- one more every $11 seconds. The other workers skip the job.
--
-- An exclusive job needs all of a worker's slots.
--
-- Each project among $12 has a queue order of its own. The next job is that of the project which
-- then runs the fewest slots or, among equals, comes first in $13. A project stops at its limit.
WITH open AS MATERIALIZED (
    SELECT name AS project, max_running_slots AS most,
        CASE WHEN max_running_slots IS NOT NULL THEN max_running_slots - lock_running_slots(name) END AS room
    FROM (
        -- Those with queued jobs. A farm's only project need not be asked.
        SELECT name, max_running_slots FROM (
            SELECT *, count(*) OVER () = 1 AS alone FROM projects WHERE $12 IN ('*', name)
        ) AS project
        WHERE alone AND max_running_slots IS NULL OR EXISTS (
            SELECT FROM unnest($2::text[]) AS served (queue), LATERAL (
                SELECT FROM live_jobs WHERE state = 'queued' AND project = name AND queue = served.queue LIMIT 1
            ) AS head OFFSET 0
        )
        -- The order of the locks.
        ORDER BY hashtext(name)
    ) AS ordered
), shared AS MATERIALIZED (
    -- Running slots are counted only where there is a rival or a limit.
    SELECT count(*) > 1 AS contested, count(*) > 1 OR count(most) > 0 AS counted FROM open
), heads AS MATERIALIZED (
    SELECT open.*, head.* FROM open, unnest($2::text[]) AS served (queue), LATERAL (
        SELECT ctid AS row_id, job_id, priority, turn, cost, needed_slots AS slots, memory_bytes,
            least(needed_slots, most)::integer AS held_slots
        FROM live_jobs, LATERAL (SELECT CASE WHEN exclusive THEN $7 ELSE slots END AS needed_slots) AS need
        WHERE state = 'queued' AND project = open.project AND queue = served.queue
            AND coalesce(continuation_kind, kind) = ANY($3) AND (needs IS NULL OR $4::jsonb @> needs)
            AND slots <= least($7, most) AND memory_bytes <= $8
            AND (holders IS NULL OR needed_slots <= $5 AND memory_bytes <= $6 OR holders && $1::uuid[]
                OR held_since + cardinality(holders) * make_interval(secs => $11) < now())
        ORDER BY priority DESC, turn, cost DESC, job_id
        LIMIT greatest(least($10, room), 0)
        FOR UPDATE OF live_jobs SKIP LOCKED
    ) AS head
    WHERE NOT EXISTS (SELECT FROM paused_queues WHERE name = served.queue)
), running AS MATERIALIZED (
    SELECT project, coalesce(most - room, running_slots(project)) AS running FROM open
    WHERE (SELECT counted FROM shared)
), candidates AS MATERIALIZED (
    (
        SELECT row_id, job_id, slots, held_slots, memory_bytes FROM heads
        WHERE NOT (SELECT counted FROM shared)
        ORDER BY priority DESC, turn, cost DESC, job_id
        LIMIT $10
    ) UNION ALL (
        SELECT row_id, job_id, slots, held_slots, memory_bytes FROM (
            -- How many slots the project gains with this job and those before it.
            SELECT *, sum(held_slots) OVER (
                PARTITION BY project ORDER BY priority DESC, turn, cost DESC, job_id ROWS UNBOUNDED PRECEDING
            ) AS gain
            FROM heads WHERE (SELECT counted FROM shared)
        ) AS ranked JOIN running USING (project)
        WHERE room IS NULL OR gain <= room
        ORDER BY running + gain - held_slots, array_position($13::text[], project) NULLS FIRST, job_id
        LIMIT $10
    )
), claiming AS MATERIALIZED (
    -- The lock orders this claim against a worker's departure, which then releases the jobs.
    SELECT ARRAY(
        SELECT registered.id FROM unnest($1) AS requested (id), LATERAL (
            SELECT id FROM workers WHERE id = requested.id AND NOT draining FOR KEY SHARE
        ) AS registered
        LIMIT (SELECT count(*) FROM candidates)
    ) AS workers
), assigned AS MATERIALIZED (
    SELECT row_id, job_id, held_slots, (SELECT workers FROM claiming)[worker_index + 1] AS worker,
        rank = worker_index AS first,
        sum(slots) OVER own_jobs <= $5 AND sum(memory_bytes::float8) OVER own_jobs <= $6 AS fits
    FROM (
        SELECT *, row_number() OVER () - 1 AS rank,
            (row_number() OVER () - 1) % (SELECT cardinality(workers) FROM claiming) AS worker_index
        FROM candidates WHERE (SELECT cardinality(workers) FROM claiming) > 0
    ) AS ranked
    WINDOW own_jobs AS (PARTITION BY worker_index ORDER BY rank ROWS UNBOUNDED PRECEDING)
), claimed AS (
    UPDATE live_jobs
    SET state = 'running', attempt = attempt + 1, worker_id = worker, held_slots = assigned.held_slots,
        holders = NULL, held_since = NULL, started_at = (SELECT clock_timestamp()),
        lease_expires_at = (SELECT clock_timestamp() + make_interval(secs => $9))
    FROM assigned WHERE ctid = row_id AND fits
    RETURNING live_jobs.job_id, worker_id, attempt, step, memory_bytes, request,
        coalesce(continuation, spec) AS spec, cache_digest, traceparent, project,
        started_at - coalesce(queued_at, created_at) AS waited
)
SELECT *, (SELECT contested FROM shared) FROM claimed
UNION ALL
SELECT job_id, worker, 0, 0, 0, '', '', NULL, NULL, '', '0', false FROM assigned WHERE first AND NOT fits
