SELECT jobs.spec, coalesce(continuation_kind, jobs.kind) AS kind, memory_bytes, retry_at,
    holders IS NOT NULL AS reserved,
    EXISTS (SELECT FROM paused_queues WHERE name = jobs.queue) AS paused,
    max_running_slots,
    CASE WHEN max_running_slots IS NOT NULL AND jobs.state = 'queued' THEN running_slots(name) END AS running_slots
FROM jobs LEFT JOIN live_jobs ON job_id = $1 JOIN projects ON name = jobs.project
WHERE id = $1
