-- The fence. Locks and returns the jobs that these attempts still hold: for worker $3, or, when
-- that is NULL, under a lease that has run out.
SELECT job_id, attempt, root_id, step, failures, memory_bytes, live_jobs.kind, request,
    CASE WHEN step = 0 THEN spec END AS first_spec, capabilities
FROM live_jobs
JOIN unnest($1::uuid[], $2::integer[]) AS given (job_id, attempt) USING (job_id, attempt)
JOIN jobs ON jobs.id = job_id
LEFT JOIN workers ON workers.id = worker_id
WHERE state = 'running' AND coalesce(worker_id = $3::uuid, lease_expires_at < now())
ORDER BY job_id
FOR UPDATE OF live_jobs
