-- Project $2's blobs among $1, which retention will now leave alone for its grace period. A blob
-- that was touched a moment ago is only read, so that a popular one causes no lock contention.
WITH stale AS MATERIALIZED (
    -- The age is tested apart from the lock, or a blob that another call has just touched would be
    -- in neither half of the answer.
    SELECT digest FROM blobs WHERE digest = ANY(ARRAY(
        SELECT digest FROM blobs
        WHERE digest = ANY($1) AND $2 = ANY(projects) AND touched_at < now() - interval '10 seconds'
    ))
    ORDER BY digest FOR UPDATE
), touched AS (
    UPDATE blobs SET touched_at = now() WHERE digest = ANY(ARRAY(SELECT digest FROM stale))
    RETURNING digest, size, object
)
SELECT digest, size, object FROM touched
UNION ALL
SELECT digest, size, object FROM blobs
WHERE digest = ANY($1) AND $2 = ANY(projects) AND touched_at >= now() - interval '10 seconds'
