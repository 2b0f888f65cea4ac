SELECT greatest(reltuples, 0)::bigint FROM pg_class WHERE oid = 'live_jobs'::regclass
