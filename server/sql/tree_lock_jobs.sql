-- Locks a job and its descendants that have not ended. A job outlives its children, so all of
-- them can be reached through the hot table.
WITH RECURSIVE tree AS (
    SELECT $1::uuid AS job_id
    UNION ALL
    SELECT child.job_id FROM live_jobs AS child JOIN tree ON child.parent_id = tree.job_id
)
SELECT job_id FROM live_jobs WHERE job_id = ANY(ARRAY(SELECT job_id FROM tree))
ORDER BY job_id FOR UPDATE
