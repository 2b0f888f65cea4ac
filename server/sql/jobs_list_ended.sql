-- Follows job_columns.sql. The newest $5 top-level jobs before id $4 that have ended, with state $1,
-- kind $2, queue $3 and one of the projects $6, where NULL is any. It takes the newest of each
-- combination that occurs.
WHERE ended AND id = ANY(ARRAY(
    WITH RECURSIVE combinations AS (
        (SELECT queue, kind, state, project FROM ended_jobs WHERE parent_id IS NULL ORDER BY 1, 2, 3, 4 LIMIT 1)
        UNION ALL
        SELECT next.* FROM combinations AS last, LATERAL (
            SELECT queue, kind, state, project FROM ended_jobs
            WHERE parent_id IS NULL AND (queue, kind, state, project) > (last.queue, last.kind, last.state, last.project)
            ORDER BY 1, 2, 3, 4 LIMIT 1
        ) AS next
    )
    SELECT newest.id FROM combinations AS wanted, LATERAL (
        -- With ranges in place of equalities, no other index gives this order.
        SELECT id FROM ended_jobs
        WHERE parent_id IS NULL AND queue = wanted.queue AND kind = wanted.kind AND state = wanted.state
            AND project >= wanted.project AND project <= wanted.project AND (project, id) < (wanted.project, $4)
        ORDER BY project DESC, id DESC LIMIT $5
    ) AS newest
    WHERE ($1::text IS NULL OR state = $1) AND ($2::text IS NULL OR kind = $2)
        AND ($3::text IS NULL OR queue = $3) AND ($6::text[] IS NULL OR project = ANY($6))
    ORDER BY id DESC LIMIT $5
))
