-- Moves the running attempts of these locked jobs into history.
INSERT INTO attempts (job_id, number, worker_id, worker_name, started_at, outcome, failure)
SELECT job_id, attempt, worker_id, coalesce(workers.name, ''), started_at, outcome, failure
FROM unnest($1::uuid[], $2::text[], $3::bytea[]) AS given (job_id, outcome, failure)
JOIN live_jobs USING (job_id)
LEFT JOIN workers ON workers.id = worker_id
WHERE worker_id IS NOT NULL
