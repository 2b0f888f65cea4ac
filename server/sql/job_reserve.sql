-- Notes that worker $2 reserves capacity for this job, and so is one of its `holders`.
UPDATE live_jobs SET holders = holders || $2::uuid, held_since = coalesce(held_since, now())
WHERE job_id = $1 AND worker_id IS NULL AND array_position(holders, $2) IS NULL
