-- Returns the role that the secret has, and whether it is still good. One that is known stays as it is.
WITH adopted AS (
    INSERT INTO tokens (id, secret_hash, name, role) VALUES ($1, $2, 'given to kiln migrate', $3)
    ON CONFLICT (secret_hash) DO UPDATE SET name = tokens.name
    RETURNING role, revoked_at
)
SELECT role, revoked_at IS NULL FROM adopted
