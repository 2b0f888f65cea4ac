-- The start of every query that returns jobs.
SELECT id, jobs.parent_id, jobs.kind, request, created_at, ended_at, result, failure, cached,
    children, children_ended, children_succeeded, progress,
    coalesce(final_state, state) AS state
FROM jobs LEFT JOIN live_jobs ON job_id = id
