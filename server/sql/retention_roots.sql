-- Top-level jobs that ended before $1, after id $2. Ids start with their time, so $3 ends the walk.
SELECT id FROM ended_jobs
WHERE parent_id IS NULL AND id > $2 AND id < $3 AND ended_at < $1
ORDER BY id LIMIT $4
