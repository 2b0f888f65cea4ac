-- The tokens and sessions among $1 that are still good.
SELECT secret_hash, id, role FROM (
    SELECT secret_hash, id, role, revoked_at, expires_at FROM tokens WHERE secret_hash = ANY($1)
    UNION ALL
    SELECT sessions.secret_hash, id, role, revoked_at, least(tokens.expires_at, sessions.expires_at)
    FROM sessions JOIN tokens ON id = token_id WHERE sessions.secret_hash = ANY($1)
) AS presented
WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())
