-- Ends a statement that has `removed` rows. Their blobs' grace period starts now, because a cache
-- hit or a download may have read those rows a moment ago.
, released AS (
    UPDATE blobs SET touched_at = now() WHERE digest = ANY(ARRAY(
        SELECT digest FROM blobs
        WHERE digest = ANY(ARRAY(SELECT DISTINCT unnest(removed.blobs) FROM removed))
        ORDER BY digest FOR UPDATE
    ))
)
SELECT count(*) FROM removed
