-- Forgets blob $1, whose object $2 is lost or damaged, and every cached result that needs it.
WITH forgotten AS (
    DELETE FROM blobs WHERE digest = $1 AND object = $2 RETURNING object, digest, size
), dropped AS (
    DELETE FROM cached_results WHERE $1 = ANY(blobs) AND EXISTS (SELECT FROM forgotten)
)
INSERT INTO loose_objects (object, digest, size, discarded)
SELECT object, digest, size, true FROM forgotten
