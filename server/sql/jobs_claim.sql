-- Leases the first jobs in order that the worker can run and that fit together in its free room.
-- Every filter comes before the limit, so jobs for other workers never use it up.
WITH candidates AS MATERIALIZED (
    SELECT head.* FROM unnest($2::text[]) AS served (queue), LATERAL (
        SELECT job_id, priority, turn, cost, slots, memory_bytes
        FROM live_jobs
        WHERE state = 'queued' AND queue = served.queue AND kind = ANY($3) AND $4::jsonb @> needs
            AND slots <= $5 AND memory_bytes <= $6
        ORDER BY priority DESC, turn, cost DESC, job_id
        LIMIT least($5, 1000)
        FOR UPDATE SKIP LOCKED
    ) AS head
), totals AS (
    SELECT job_id, sum(slots) OVER earlier AS slots, sum(memory_bytes) OVER earlier AS memory_bytes
    FROM candidates
    WINDOW earlier AS (ORDER BY priority DESC, turn, cost DESC, job_id)
), present AS (
    -- The lock orders this claim against the worker's departure, which then hands the jobs back.
    SELECT FROM workers WHERE id = $1 AND NOT departed AND EXISTS (SELECT FROM candidates) FOR SHARE
), claimed AS (
    UPDATE live_jobs
    SET state = 'running', attempt = attempt + 1, worker_id = $1, started_at = clock_timestamp(),
        lease_expires_at = clock_timestamp() + make_interval(secs => $7)
    WHERE job_id = ANY(ARRAY(SELECT job_id FROM totals WHERE slots <= $5 AND memory_bytes <= $6))
        AND EXISTS (SELECT FROM present)
    RETURNING job_id, attempt, step, memory_bytes, continuation
)
SELECT job_id, attempt, step, memory_bytes, request, coalesce(continuation, spec) AS spec
FROM claimed JOIN jobs ON id = job_id
