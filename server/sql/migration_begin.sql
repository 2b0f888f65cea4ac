-- One migration runs at a time.
SELECT pg_advisory_xact_lock(hashtext('kiln migrate'));
-- While it waits for a table, so does every later statement of the farm. So it soon gives way,
-- but only after the second that Postgres takes to cancel an autovacuum for it.
SET LOCAL lock_timeout = '1500ms';
SET LOCAL enable_seqscan = on;
SET LOCAL enable_bitmapscan = on
