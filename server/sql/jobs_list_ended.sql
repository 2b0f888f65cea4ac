-- Follows job_columns.sql. The newest $5 top-level jobs before id $4 that have ended, with state $1,
-- kind $2 and queue $3, where NULL is any. It takes the newest of each combination that occurs.
WHERE ended AND id = ANY(ARRAY(
    WITH RECURSIVE combinations AS (
        (SELECT queue, kind, state FROM ended_jobs WHERE parent_id IS NULL ORDER BY 1, 2, 3 LIMIT 1)
        UNION ALL
        SELECT next.* FROM combinations, LATERAL (
            SELECT queue, kind, state FROM ended_jobs
            WHERE parent_id IS NULL AND (queue, kind, state) > (combinations.queue, combinations.kind, combinations.state)
            ORDER BY 1, 2, 3 LIMIT 1
        ) AS next
    )
    SELECT newest.id FROM combinations, LATERAL (
        -- With ranges in place of equalities, no other index gives this order.
        SELECT id FROM ended_jobs
        WHERE parent_id IS NULL AND queue = combinations.queue AND kind = combinations.kind
            AND state >= combinations.state AND state <= combinations.state AND (state, id) < (combinations.state, $4)
        ORDER BY state DESC, id DESC LIMIT $5
    ) AS newest
    WHERE ($1::text IS NULL OR state = $1) AND ($2::text IS NULL OR kind = $2)
        AND ($3::text IS NULL OR queue = $3)
    ORDER BY id DESC LIMIT $5
))
