-- Whoever has taken up one of these blobs since it was found unused has touched it first.
WITH removed AS (
    DELETE FROM blobs WHERE digest = ANY(ARRAY(
        SELECT digest FROM blobs WHERE digest = ANY($1) AND touched_at < $2 FOR UPDATE SKIP LOCKED
    ))
    RETURNING object, digest, size
)
INSERT INTO loose_objects (object, digest, size, discarded)
SELECT object, digest, size, true FROM removed
RETURNING object, multipart_id, size
