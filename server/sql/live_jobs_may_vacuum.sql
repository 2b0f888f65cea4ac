SELECT pg_has_role(relowner, 'USAGE') OR pg_has_role(datdba, 'USAGE')
FROM pg_class, pg_database
WHERE pg_class.oid = 'live_jobs'::regclass AND datname = current_database()
