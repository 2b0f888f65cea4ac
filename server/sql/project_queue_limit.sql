SELECT max_queued_jobs FROM projects WHERE name = $1
