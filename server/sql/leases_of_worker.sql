SELECT job_id, attempt FROM live_jobs WHERE state = 'running' AND worker_id = $1
