SELECT number, worker_id, worker_name, started_at, ended_at, outcome, failure
FROM attempts WHERE job_id = $1
UNION ALL
SELECT attempt, worker_id, coalesce(workers.name, ''), started_at, NULL, 'running', NULL
FROM live_jobs LEFT JOIN workers ON workers.id = worker_id
WHERE job_id = $1 AND state = 'running'
ORDER BY number
