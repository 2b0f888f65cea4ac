INSERT INTO kept_blobs (digest, size, name) VALUES ($1, $2, $3)
ON CONFLICT (digest) DO UPDATE SET name = excluded.name
