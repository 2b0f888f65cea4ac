WITH forgotten AS (DELETE FROM sign_in_links WHERE expires_at < now())
INSERT INTO sign_in_links (secret_hash, token_id, expires_at)
VALUES ($1, $2, now() + make_interval(secs => $3))
