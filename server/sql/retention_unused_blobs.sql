-- Blobs after digest $2 that nothing has touched since $1 and nothing refers to. One statement sees
-- a job exactly once, even as it ends. EXCEPT, unlike a join, has no quadratic plan.
SELECT digest, size FROM blobs WHERE digest = ANY(ARRAY(
    SELECT digest FROM blobs WHERE digest > $2 AND touched_at < $1
    EXCEPT
    SELECT unnest(blobs) FROM (
        SELECT blobs FROM jobs WHERE blobs IS NOT NULL UNION ALL SELECT blobs FROM cached_results
    ) AS referrers
    EXCEPT
    SELECT digest FROM kept_blobs
    ORDER BY digest LIMIT $3
))
ORDER BY digest
