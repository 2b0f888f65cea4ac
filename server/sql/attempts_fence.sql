-- The fence. Locks, in the order given, and returns the jobs that these attempts still hold: for
-- worker $3, or, when that is NULL, under a lease that has run out.
SELECT held.job_id, held.attempt, root_id, step, failures, memory_bytes, held.kind, request,
    CASE WHEN step = 0 THEN spec END AS first_spec,
    (SELECT capabilities FROM workers WHERE workers.id = worker_id) AS capabilities
FROM unnest($1::uuid[], $2::integer[]) AS given (job_id, attempt), LATERAL (
    SELECT * FROM live_jobs
    WHERE job_id = given.job_id AND attempt = given.attempt
        AND coalesce(worker_id = $3::uuid, lease_expires_at < now())
    FOR UPDATE
) AS held, LATERAL (
    SELECT request, spec FROM jobs WHERE id = held.job_id LIMIT 1
) AS job
