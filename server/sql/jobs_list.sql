-- Follows job_columns.sql. NULL switches a filter off. $8 asks for live jobs, $9 for ended ones, and
-- $13 for children beside top-level jobs.
-- A range of parents, where an equality would do, leaves only an index by parent to give the order.
WHERE CASE WHEN $1::uuid IS NULL THEN (parent_id IS NULL OR $13) AND id < $6
        ELSE parent_id >= $1 AND (parent_id, id) < ($1, $6) END
    AND ($2::text[] IS NULL OR state = ANY($2))
    AND ($3::text IS NULL OR kind = $3)
    AND ($4::text IS NULL OR queue = $4)
    AND ($5::jsonb IS NULL OR labels @> $5)
    AND ($10::text IS NULL OR words IS NOT NULL AND array_to_tsvector(words) @@ $10::tsquery)
    AND ($12::text[] IS NULL OR project = ANY($12))
    AND (NOT ended AND $8 OR ended AND $9)
    AND ($11::uuid IS NULL OR id >= $11)
    AND ($14::text IS NULL OR id::text LIKE '%' || $14)
ORDER BY CASE WHEN $1 IS NOT NULL THEN parent_id END DESC, id DESC LIMIT $7
