-- Revokes token $1, and the sign-ins of subject $2 whose roles all lie in the projects $3, where NULL
-- is the farm. Returns those that were not revoked already.
UPDATE tokens SET revoked_at = now()
WHERE revoked_at IS NULL AND (id = $1 OR subject = $2 AND expires_at > now()
    AND ($3::text[] IS NULL OR role IS NULL AND project_roles - $3 = '{}'))
RETURNING *
