-- Follows job_columns.sql. NULL switches a filter off. $8 asks for live jobs, and $9 for ended ones.
WHERE (parent_id = $1 OR ($1::uuid IS NULL AND parent_id IS NULL))
    AND ($2::text IS NULL OR state = $2)
    AND ($3::text IS NULL OR kind = $3)
    AND ($4::text IS NULL OR queue = $4)
    AND ($5::jsonb IS NULL OR labels @> $5)
    AND ($10::text IS NULL OR words IS NOT NULL AND array_to_tsvector(words) @@ $10::tsquery)
    AND (NOT ended AND $8 OR ended AND $9)
    AND id < $6
ORDER BY id DESC LIMIT $7
