-- Those among $1, where NULL is all.
SELECT name, max_running_slots, max_queued_jobs, running_slots(name),
    (SELECT count(*) FROM live_jobs WHERE state = 'queued' AND project = name) AS queued_jobs
FROM projects WHERE $1::text[] IS NULL OR name = ANY($1)
ORDER BY name
