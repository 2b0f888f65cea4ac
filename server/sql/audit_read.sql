-- The newest $2 before id $1. NULL switches a filter off. A project's admin sees no event that
-- also concerns another project.
SELECT id, happened_at, token_id, actor, action, target, projects, detail FROM audit_events
WHERE id < $1 AND ($3::text[] IS NULL OR projects <> '{}' AND projects <@ $3)
    AND ($4::text IS NULL OR action = $4) AND ($5::text IS NULL OR actor = $5)
ORDER BY id DESC LIMIT $2
