INSERT INTO kept_blobs (digest, size, name, project) VALUES ($1, $2, $3, $4)
ON CONFLICT (project, digest) DO UPDATE SET name = excluded.name
