-- The oldest snapshot keeps dead rows in the hot table. Other roles' sessions may be hidden.
SELECT coalesce(extract(epoch FROM now() - min(xact_start)), 0)::float8 FROM pg_stat_activity
WHERE backend_xmin IS NOT NULL AND datname = current_database() AND backend_type = 'client backend'
