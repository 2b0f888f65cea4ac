-- What decides why each of these jobs does not run. It describes the job's current step.
SELECT job_id, coalesce(continuation_kind, kind) AS kind, needs, memory_bytes, retry_at,
    holders IS NOT NULL AS reserved,
    EXISTS (SELECT FROM paused_queues WHERE name = queue) AS paused,
    max_running_slots, running_slots
FROM live_jobs, LATERAL (
    SELECT max_running_slots,
        CASE WHEN max_running_slots IS NOT NULL THEN running_slots(name) END AS running_slots
    FROM projects WHERE name = project OFFSET 0
) AS limits
WHERE job_id = ANY($1)
