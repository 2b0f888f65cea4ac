-- The tokens and sessions among $1 that are still good.
SELECT * FROM (
    SELECT secret_hash AS presented_hash, expires_at AS ends_at, * FROM tokens WHERE secret_hash = ANY($1)
    UNION ALL
    SELECT sessions.secret_hash, least(tokens.expires_at, sessions.expires_at), tokens.*
    FROM sessions JOIN tokens ON id = token_id WHERE sessions.secret_hash = ANY($1)
) AS presented
WHERE revoked_at IS NULL AND (ends_at IS NULL OR ends_at > now())
