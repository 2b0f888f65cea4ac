-- The fence. Locks and returns the jobs that these attempts still hold: for worker $3, or, when that
-- is NULL, under a lease that has run out. $1 is sorted, so width_bucket finds a job's place in it.
SELECT job_id, attempt, root_id, step, failures, memory_bytes, request, project, submitter, needs,
    coalesce(continuation_kind, kind) AS kind
FROM live_jobs
WHERE job_id = ANY($1::uuid[]) AND attempt = ($2::integer[])[width_bucket(job_id, $1)]
    AND coalesce(worker_id = $3::uuid, lease_expires_at < now())
FOR UPDATE
