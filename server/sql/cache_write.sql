INSERT INTO cached_results (key, result, checksum, blobs) VALUES ($1, $2, sha256($1 || $2), $3)
ON CONFLICT (key) DO UPDATE
SET result = excluded.result, checksum = excluded.checksum, blobs = excluded.blobs, created_at = now()
