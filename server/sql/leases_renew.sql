-- Renews, in the order given, the leases that these attempts still hold, and returns them. One
-- that has outrun its timeout by a whole lease is not renewed, in case its worker fails to stop it.
UPDATE live_jobs SET lease_expires_at = now() + make_interval(secs => $4)
WHERE job_id = ANY(ARRAY(
    SELECT held.job_id FROM unnest($2::uuid[], $3::integer[]) AS given (job_id, attempt), LATERAL (
        SELECT job_id FROM live_jobs
        WHERE job_id = given.job_id AND attempt = given.attempt AND worker_id = $1
            AND now() < started_at + timeout + make_interval(secs => $4)
        FOR UPDATE
    ) AS held
))
RETURNING job_id, attempt
