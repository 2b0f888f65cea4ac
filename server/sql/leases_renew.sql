-- Renews the leases that these attempts still hold, and returns them. An attempt that has outrun
-- its timeout by a whole lease is not renewed, in case its worker fails to stop it.
WITH held AS MATERIALIZED (
    SELECT job_id FROM live_jobs JOIN unnest($2::uuid[], $3::integer[]) AS given (job_id, attempt)
        USING (job_id, attempt)
    WHERE worker_id = $1 AND now() < started_at + timeout + make_interval(secs => $4)
    ORDER BY job_id
    FOR UPDATE OF live_jobs
)
UPDATE live_jobs SET lease_expires_at = now() + make_interval(secs => $4)
FROM held WHERE live_jobs.job_id = held.job_id
RETURNING live_jobs.job_id, attempt
