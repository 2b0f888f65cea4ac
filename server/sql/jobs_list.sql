-- Follows job_columns.sql. NULL switches a filter off. $8 asks for live jobs, and $9 for ended ones.
-- A range of parents, where an equality would do, leaves only an index by parent to give the order.
WHERE CASE WHEN $1::uuid IS NULL THEN parent_id IS NULL AND id < $6
        ELSE parent_id >= $1 AND (parent_id, id) < ($1, $6) END
    AND ($2::text IS NULL OR state = $2)
    AND ($3::text IS NULL OR kind = $3)
    AND ($4::text IS NULL OR queue = $4)
    AND ($5::jsonb IS NULL OR labels @> $5)
    AND ($10::text IS NULL OR words IS NOT NULL AND array_to_tsvector(words) @@ $10::tsquery)
    AND ($12::text[] IS NULL OR project = ANY($12))
    AND (NOT ended AND $8 OR ended AND $9)
    AND ($11::uuid IS NULL OR id >= $11)
    -- Three of the filters again, as the index ended_jobs_by_traits has them, for all history.
    AND ($1 IS NOT NULL OR $11 IS NOT NULL OR coalesce($2, $3, $4) IS NULL
        OR ARRAY[state, kind, '/' || queue] @> array_remove(ARRAY[$2, $3, '/' || $4], NULL))
ORDER BY CASE WHEN $1 IS NOT NULL THEN parent_id END DESC, id DESC LIMIT $7
