-- An entry counts only if it is intact, and its files are still known.
SELECT key, result FROM cached_results AS entry
WHERE key = ANY($1) AND checksum = sha256(key || result) AND NOT EXISTS (
    SELECT FROM unnest(entry.blobs) AS needed (digest)
    WHERE (SELECT true FROM blobs WHERE digest = needed.digest) IS NULL
)
