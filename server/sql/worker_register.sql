-- Affects no row if the id belongs to another token.
INSERT INTO workers (id, token_id, name, capabilities, expires_at, pool, draining)
VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5), $6,
    EXISTS (SELECT FROM drained_workers WHERE name = $3))
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at
WHERE workers.token_id = $2
