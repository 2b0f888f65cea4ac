-- Stores lines and progress if the attempt still holds its job, and tells whether it does. It
-- renews the lease too, since its lock makes leases_renew.sql skip the job.
WITH held AS (
    UPDATE live_jobs
    SET progress = coalesce($4, progress),
        lease_expires_at = CASE WHEN now() < started_at + timeout + make_interval(secs => $8)
            THEN now() + make_interval(secs => $8) ELSE lease_expires_at END
    WHERE job_id = $1 AND attempt = $2 AND worker_id = $3
    RETURNING job_id, attempt
), stored AS (
    INSERT INTO log_lines (job_id, attempt, line, level, text)
    SELECT * FROM held, unnest($5::integer[], $6::text[], $7::text[])
    ON CONFLICT DO NOTHING
)
SELECT EXISTS (SELECT FROM held)
