-- The start of every query that returns jobs.
SELECT id, parent_id, kind, request, state, created_at, ended_at, result, failure, cached,
    children, children_ended, children_succeeded, progress, traceparent, project, submitter,
    (SELECT coalesce(nullif(name, ''), 'token ' || id) FROM tokens WHERE id = submitter) AS submitted_by
FROM jobs
