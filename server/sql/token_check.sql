-- The tokens among $1 that are still good.
SELECT secret_hash, id, role FROM tokens
WHERE secret_hash = ANY($1) AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())
