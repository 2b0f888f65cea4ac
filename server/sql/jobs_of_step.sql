-- Follows job_columns.sql. The children of the step that attempt $2 of job $1 is running. A range
-- of parents, where an equality would do, leaves only the index by parent to give this order.
WHERE ended AND (parent_id, id) > ($1, $4) AND parent_id <= $1 AND parent_step = (
    SELECT step FROM live_jobs WHERE job_id = $1 AND attempt = $2 AND worker_id = $3
)
ORDER BY parent_id, id LIMIT 1000
