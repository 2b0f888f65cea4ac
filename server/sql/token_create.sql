INSERT INTO tokens (id, secret_hash, name, role, expires_at)
VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5))
RETURNING id, name, role, created_at, expires_at, revoked_at
