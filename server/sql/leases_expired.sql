SELECT job_id, attempt, lease_expires_at > started_at + timeout + make_interval(secs => $1)
FROM live_jobs WHERE state = 'running' AND lease_expires_at < now()
LIMIT 1000
