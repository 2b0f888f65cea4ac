-- Each job that has not ended in the same tree as job $1, with its parent. The root is left out.
SELECT parent_id, job_id FROM live_jobs
WHERE parent_id IS NOT NULL AND root_id = (SELECT root_id FROM live_jobs WHERE job_id = $1)
