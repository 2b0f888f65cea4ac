SELECT id, name, role, created_at, expires_at, revoked_at FROM tokens ORDER BY id
