-- The ids of $9 ended top-level jobs that match, from id $7 to before $8, by the index
-- ended_jobs_by_traits. They are the newest if $10 is set. NULL switches a filter off.
SELECT id FROM ended_jobs
WHERE parent_id IS NULL
    AND (coalesce($1::text, $2::text, $3::text) IS NULL
        OR ARRAY[state, kind, '/' || queue] @> array_remove(ARRAY[$1, $2, '/' || $3], NULL))
    AND ($4::jsonb IS NULL OR labels @> $4)
    AND ($5::text IS NULL OR words IS NOT NULL AND array_to_tsvector(words) @@ $5::tsquery)
    AND ($6::text[] IS NULL OR project = ANY($6))
    AND ($7::uuid IS NULL OR id >= $7)
    -- No index is to serve this, since it leaves out only a few.
    AND (id < $8) IS TRUE
ORDER BY CASE WHEN $10 THEN id END DESC LIMIT $9
