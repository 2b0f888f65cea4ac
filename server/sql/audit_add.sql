INSERT INTO audit_events (id, token_id, actor, action, target, projects, detail)
VALUES ($1, $2, coalesce(
    (SELECT coalesce(nullif(name, ''), 'token ' || id) FROM tokens WHERE id = $2), 'database user ' || current_user
), $3, $4, $5, $6)
