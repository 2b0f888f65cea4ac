UPDATE projects SET max_running_slots = $2, max_queued_jobs = $3 WHERE name = $1
