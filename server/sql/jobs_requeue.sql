-- Sends locked jobs back for another attempt, at once or after a delay.
UPDATE live_jobs
SET state = CASE WHEN delay > 0 THEN 'waiting' ELSE 'queued' END,
    retry_at = CASE WHEN delay > 0 THEN clock_timestamp() + make_interval(secs => delay) END,
    failures = given.failures, memory_bytes = given.memory_bytes,
    worker_id = NULL, started_at = NULL, lease_expires_at = NULL, progress = NULL
FROM unnest($1::uuid[], $2::float8[], $3::integer[], $4::bigint[])
    AS given (job_id, delay, failures, memory_bytes)
WHERE live_jobs.job_id = given.job_id
