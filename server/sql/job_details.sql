SELECT spec, live_jobs.kind, memory_bytes, retry_at
FROM jobs LEFT JOIN live_jobs ON job_id = id WHERE id = $1
