-- Returns a row if it is new. From then on the farm needs coordinators that keep projects apart.
WITH created AS (INSERT INTO projects (name) VALUES ($1) ON CONFLICT DO NOTHING RETURNING name)
UPDATE farm SET needs_migration = greatest(needs_migration, 10) WHERE EXISTS (SELECT FROM created)
RETURNING probed_at > now() - interval '10 seconds' AS has_old_coordinator
