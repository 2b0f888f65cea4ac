-- Returns the link's token, if both are still good.
WITH used AS (DELETE FROM sign_in_links WHERE secret_hash = $1 RETURNING token_id, expires_at)
SELECT id FROM used JOIN tokens ON id = token_id
WHERE revoked_at IS NULL AND least(used.expires_at, tokens.expires_at) > now()
