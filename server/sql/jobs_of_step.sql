-- Follows job_columns.sql. The children of the step that attempt $2 of job $1 is running.
WHERE jobs.parent_id = $1 AND id > $4 AND parent_step = (
    SELECT step FROM live_jobs WHERE job_id = $1 AND attempt = $2 AND worker_id = $3
)
ORDER BY id LIMIT 1000
