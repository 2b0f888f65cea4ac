-- Gives the distinct keys $1 one result. Their order keeps two such statements from deadlocking.
INSERT INTO cached_results (key, result, checksum, blobs)
SELECT key, $2, sha256(key || $2), $3 FROM unnest($1::bytea[]) AS key ORDER BY key
ON CONFLICT (key) DO UPDATE
SET result = excluded.result, checksum = excluded.checksum, blobs = excluded.blobs, created_at = now()
