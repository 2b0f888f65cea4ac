INSERT INTO blobs (digest, size) VALUES ($1, $2)
ON CONFLICT (digest) DO UPDATE SET touched_at = now()
