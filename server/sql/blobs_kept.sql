SELECT digest, size, name, kept_at FROM kept_blobs WHERE project = $3 AND digest > $1 ORDER BY digest LIMIT $2
