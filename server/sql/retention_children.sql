-- The children of the jobs $1, after the child $3 of $2. $1 is sorted, and starts at $2 or later.
SELECT parent, id FROM unnest($1::uuid[]) WITH ORDINALITY AS given (parent, place), LATERAL (
    SELECT id FROM ended_jobs
    WHERE parent_id = parent
        AND id > CASE WHEN parent = $2 THEN $3::uuid ELSE '00000000-0000-0000-0000-000000000000' END
    ORDER BY id LIMIT $4
) AS child
ORDER BY place, id LIMIT $4
