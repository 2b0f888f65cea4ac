-- Locks and returns those of these jobs that have not ended.
SELECT job_id FROM live_jobs WHERE job_id = ANY($1) FOR UPDATE
