WITH forgotten AS (DELETE FROM sessions WHERE expires_at < now())
INSERT INTO sessions (secret_hash, token_id, expires_at) VALUES ($1, $2, now() + make_interval(secs => $3))
