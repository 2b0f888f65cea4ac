-- Moves the running attempts of these locked jobs into history. $4 names the worker, if it is known.
INSERT INTO earlier_attempts (job_id, number, worker_id, worker_name, started_at, outcome, failure)
SELECT job_id, attempt, worker_id, coalesce($4, (SELECT name FROM workers WHERE id = worker_id), ''),
    started_at, outcome, failure
FROM unnest($1::uuid[], $2::text[], $3::bytea[]) AS given (job_id, outcome, failure), LATERAL (
    SELECT attempt, worker_id, started_at FROM live_jobs
    WHERE job_id = given.job_id AND worker_id IS NOT NULL LIMIT 1
) AS running
