-- The leases, of $1 seconds, that have run out. A worker that went on sending heartbeats without
-- naming the attempt has not crashed: it never got the job, or stopped it during an outage.
SELECT job_id, attempt, traceparent,
    lease_expires_at > started_at + timeout + make_interval(secs => $1) AS outran_timeout,
    EXISTS (
        SELECT FROM workers
        WHERE id = worker_id
            AND expires_at > greatest(now(), lease_expires_at + make_interval(secs => $1 / 2))
        OFFSET 0
    ) AS worker_lives
FROM live_jobs WHERE state = 'running' AND lease_expires_at < now()
LIMIT 1000
FOR UPDATE SKIP LOCKED
