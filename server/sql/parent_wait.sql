-- Moves a locked job on to its continuation, which waits for $4 new children.
WITH counted AS (
    UPDATE jobs SET children = children + $4 WHERE id = $1
)
UPDATE live_jobs
SET state = CASE WHEN $4 = 0 THEN 'queued' ELSE 'waiting' END,
    step = step + 1, kind = $2, continuation = $3, failures = 0,
    worker_id = NULL, started_at = NULL, lease_expires_at = NULL, progress = NULL
WHERE job_id = $1
