WITH removed AS (
    DELETE FROM cached_results WHERE key = ANY(ARRAY(
        SELECT key FROM cached_results WHERE key = ANY($1) AND created_at < $2
        FOR UPDATE SKIP LOCKED
    ))
    RETURNING blobs
)
