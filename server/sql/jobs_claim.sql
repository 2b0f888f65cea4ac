-- Leases to worker $1 the first jobs in order that it can run, up to $10 of them, for as long as
-- they fit in its free slots ($5) and memory ($6). Every filter comes before the limit, so jobs for
-- other workers never use it up.
--
-- A job that fits the worker ($7, $8) but not its free room stops the claim, so that room builds up
-- for it. If it is the first, it is returned as attempt 0. That idles slots, so only one worker
-- does so at first, and one more every $11 seconds, while the others pass the job by.
WITH candidates AS MATERIALIZED (
    SELECT head.* FROM unnest($2::text[]) AS served (queue), LATERAL (
        SELECT ctid AS place, job_id, priority, turn, cost, slots, memory_bytes
        FROM live_jobs
        WHERE state = 'queued' AND queue = served.queue
            AND coalesce(continuation_kind, kind) = ANY($3) AND (needs IS NULL OR $4::jsonb @> needs)
            AND slots <= $7 AND memory_bytes <= $8
            AND (holders IS NULL OR slots <= $5 AND memory_bytes <= $6 OR $1 = ANY(holders)
                OR held_since + cardinality(holders) * make_interval(secs => $11) < now())
        ORDER BY priority DESC, turn, cost DESC, job_id
        LIMIT $10
        FOR UPDATE SKIP LOCKED
    ) AS head
    WHERE NOT EXISTS (SELECT FROM paused_queues WHERE name = served.queue)
), ranked AS MATERIALIZED (
    SELECT place, job_id, row_number() OVER earlier AS rank,
        sum(slots) OVER earlier <= $5 AND sum(memory_bytes::float8) OVER earlier <= $6 AS fits
    FROM candidates
    WINDOW earlier AS (ORDER BY priority DESC, turn, cost DESC, job_id ROWS UNBOUNDED PRECEDING)
), present AS (
    -- The lock orders this claim against the worker's departure, which then hands the jobs back.
    SELECT FROM workers WHERE id = $1 AND EXISTS (SELECT FROM candidates) FOR KEY SHARE
), claimed AS (
    UPDATE live_jobs
    SET state = 'running', attempt = attempt + 1, worker_id = $1, holders = NULL, held_since = NULL,
        started_at = (SELECT clock_timestamp()),
        lease_expires_at = (SELECT clock_timestamp() + make_interval(secs => $9))
    WHERE ctid = ANY(ARRAY(SELECT place FROM ranked WHERE fits AND rank <= $10))
        AND EXISTS (SELECT FROM present)
    RETURNING job_id, attempt, step, memory_bytes, request, coalesce(continuation, spec) AS spec,
        cache_digest
)
SELECT * FROM claimed
UNION ALL
SELECT job_id, 0, 0, 0, '', '', NULL FROM ranked WHERE rank = 1 AND NOT fits
