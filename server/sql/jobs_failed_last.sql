-- Follows job_columns.sql. The $2 jobs that failed last in the projects $1, where NULL is any.
WHERE ended AND id = ANY(ARRAY(
    SELECT last.id FROM projects, LATERAL (
        SELECT id, ended_at FROM ended_jobs WHERE state = 'failed' AND project = name
        ORDER BY ended_at DESC LIMIT $2
    ) AS last
    WHERE $1::text[] IS NULL OR name = ANY($1)
    ORDER BY ended_at DESC LIMIT $2
))
ORDER BY ended_at DESC, id DESC
