-- Assigns the first $10 jobs in order to workers $1, one each in turn. They all make the same offer
-- and have the same free slots ($5) and memory ($6), and each keeps its jobs for as long as they
-- fit. Every filter comes before the limit, so jobs for other workers never use it up.
--
-- A job that fits a worker ($7, $8) but not its free room stops its claim, so that room builds up
-- for it. If it is the worker's first, it is returned as attempt 0. That idles slots, so only one
-- worker does so at first, and one more every $11 seconds, while the others pass the job by.
--
-- An exclusive job takes up all of a worker's slots.
WITH candidates AS MATERIALIZED (
    SELECT head.* FROM unnest($2::text[]) AS served (queue), LATERAL (
        SELECT ctid AS place, job_id, priority, turn, cost, taken AS slots, memory_bytes
        FROM live_jobs, LATERAL (SELECT CASE WHEN exclusive THEN $7 ELSE slots END AS taken) AS need
        WHERE state = 'queued' AND queue = served.queue
            AND coalesce(continuation_kind, kind) = ANY($3) AND (needs IS NULL OR $4::jsonb @> needs)
            AND slots <= $7 AND memory_bytes <= $8
            AND (holders IS NULL OR taken <= $5 AND memory_bytes <= $6 OR holders && $1::uuid[]
                OR held_since + cardinality(holders) * make_interval(secs => $11) < now())
        ORDER BY priority DESC, turn, cost DESC, job_id
        LIMIT $10
        FOR UPDATE OF live_jobs SKIP LOCKED
    ) AS head
    WHERE NOT EXISTS (SELECT FROM paused_queues WHERE name = served.queue)
    ORDER BY priority DESC, turn, cost DESC, job_id
    LIMIT $10
), claimants AS MATERIALIZED (
    -- The lock orders this claim against a worker's departure, which then hands the jobs back.
    SELECT ARRAY(
        SELECT present.id FROM unnest($1) AS asking (id), LATERAL (
            SELECT id FROM workers WHERE id = asking.id AND NOT draining FOR KEY SHARE
        ) AS present
        LIMIT (SELECT count(*) FROM candidates)
    ) AS workers
), assigned AS MATERIALIZED (
    SELECT place, job_id, (SELECT workers FROM claimants)[claimant + 1] AS worker, rank = claimant AS first,
        sum(slots) OVER own_jobs <= $5 AND sum(memory_bytes::float8) OVER own_jobs <= $6 AS fits
    FROM (
        SELECT *, row_number() OVER () - 1 AS rank,
            (row_number() OVER () - 1) % (SELECT cardinality(workers) FROM claimants) AS claimant
        FROM candidates WHERE (SELECT cardinality(workers) FROM claimants) > 0
    ) AS ranked
    WINDOW own_jobs AS (PARTITION BY claimant ORDER BY rank ROWS UNBOUNDED PRECEDING)
), claimed AS (
    UPDATE live_jobs
    SET state = 'running', attempt = attempt + 1, worker_id = worker,
        holders = NULL, held_since = NULL, started_at = (SELECT clock_timestamp()),
        lease_expires_at = (SELECT clock_timestamp() + make_interval(secs => $9))
    FROM assigned WHERE ctid = place AND fits
    RETURNING live_jobs.job_id, worker_id, attempt, step, memory_bytes, request,
        coalesce(continuation, spec) AS spec, cache_digest, traceparent,
        started_at - coalesce(queued_at, created_at) AS waited
)
SELECT * FROM claimed
UNION ALL
SELECT job_id, worker, 0, 0, 0, '', '', NULL, NULL, '0' FROM assigned WHERE first AND NOT fits
