-- It lasts for $7 seconds, or until $8. Returns nothing if the secret is known already.
INSERT INTO tokens (id, secret_hash, name, role, project_roles, subject, expires_at)
VALUES ($1, $2, $3, $4, $5, $6, coalesce($8, now() + make_interval(secs => $7)))
ON CONFLICT (secret_hash) DO NOTHING
RETURNING *
