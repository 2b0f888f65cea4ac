-- Follows job_columns.sql. NULL switches a filter off. $8 tells whether state $2 is a final one.
WHERE (parent_id = $1 OR ($1::uuid IS NULL AND parent_id IS NULL))
    AND ($2::text IS NULL OR state = $2 AND ended = $8)
    AND ($3::text IS NULL OR kind = $3)
    AND ($4::text IS NULL OR queue = $4)
    AND ($5::jsonb IS NULL OR labels @> $5)
    AND id < $6
ORDER BY id DESC LIMIT $7
