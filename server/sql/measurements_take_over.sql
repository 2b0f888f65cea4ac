-- For the matrix $1, which has just ended. Those of its rows' jobs $2 that are not its children count
-- under its labels too.
INSERT INTO taken_over (project, labels, job_id)
SELECT project, labels, row_id FROM ended_jobs AS matrix, unnest($2::uuid[]) AS row_id
WHERE id = $1 AND labels IS NOT NULL
    AND NOT EXISTS (SELECT FROM ended_jobs WHERE id = row_id AND parent_id = $1)
