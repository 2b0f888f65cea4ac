SELECT jobs.spec, coalesce(continuation_kind, jobs.kind) AS kind, memory_bytes, retry_at,
    holders IS NOT NULL AS reserved,
    EXISTS (SELECT FROM paused_queues WHERE name = jobs.queue) AS paused
FROM jobs LEFT JOIN live_jobs ON job_id = $1 WHERE id = $1
