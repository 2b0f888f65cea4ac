-- Forgets a lost blob, and every cached result that needs it.
WITH dropped AS (
    DELETE FROM cached_results WHERE $1 = ANY(blobs)
)
DELETE FROM blobs WHERE digest = $1
