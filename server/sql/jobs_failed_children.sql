-- Follows job_columns.sql. The newest $7 failed children before $6 that match, by the index
-- ended_jobs_failed_children. NULL switches a filter off.
WHERE ended AND id = ANY(ARRAY(
    SELECT id FROM (
        SELECT id FROM ended_jobs
        WHERE parent_id IS NOT NULL AND state = 'failed'
            AND ($1::text IS NULL OR kind = $1)
            AND ($2::text IS NULL OR queue = $2)
            AND ($3::jsonb IS NULL OR labels @> $3)
            AND ($4::text IS NULL OR words IS NOT NULL AND array_to_tsvector(words) @@ $4::tsquery)
            AND ($5::text[] IS NULL OR project = ANY($5))
        OFFSET 0
    ) AS matching
    WHERE id < $6 ORDER BY id DESC LIMIT $7
))
