INSERT INTO cached_results (key, result, blobs) VALUES ($1, $2, $3)
ON CONFLICT (key) DO UPDATE SET result = excluded.result, blobs = excluded.blobs, created_at = now()
