-- The statements that would let this user run a farm or, with $1, migrate it.
WITH home AS (
    SELECT oid, nspname FROM pg_namespace WHERE nspname = coalesce(current_schema(), 'public')
), owner AS (
    SELECT relowner FROM pg_class, home WHERE relnamespace = home.oid AND relname = '_sqlx_migrations'
)
SELECT format('GRANT USAGE%s ON SCHEMA %I TO %I;', CASE WHEN $1 THEN ', CREATE' END, nspname, current_user)
FROM home
WHERE NOT has_schema_privilege(oid, 'USAGE') OR $1 AND NOT has_schema_privilege(oid, 'CREATE')
UNION ALL
SELECT format('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %I TO %I;', nspname, current_user)
FROM home
WHERE NOT $1 AND EXISTS (
    SELECT FROM pg_class JOIN owner USING (relowner)
    WHERE relnamespace = home.oid AND relkind = 'r' AND NOT has_table_privilege(pg_class.oid, 'SELECT')
)
UNION ALL
-- Only their owner can alter tables.
SELECT format('ALTER %s %I.%I OWNER TO %I;', CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, nspname, relname, current_user)
FROM home, pg_class JOIN owner USING (relowner)
WHERE $1 AND relnamespace = home.oid AND relkind IN ('r', 'v') AND NOT pg_has_role(relowner, 'USAGE')
