SELECT number, worker_id, worker_name, started_at, ended_at, outcome, failure
FROM attempts WHERE job_id = $1 ORDER BY number
