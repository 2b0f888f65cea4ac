-- Follows job_columns.sql. NULL switches a filter off.
WHERE (jobs.parent_id = $1 OR ($1::uuid IS NULL AND jobs.parent_id IS NULL))
    AND ($2::text IS NULL OR coalesce(final_state, state) = $2)
    AND ($3::text IS NULL OR jobs.kind = $3)
    AND ($4::text IS NULL OR jobs.queue = $4)
    AND labels @> $5
    AND id < $6
ORDER BY id DESC LIMIT $7
