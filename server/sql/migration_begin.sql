-- While it waits for a table, so does every later statement of the farm. So it soon gives way,
-- but only after the second that Postgres takes to cancel an autovacuum for it.
SET LOCAL lock_timeout = '1500ms';
-- One migration runs at a time. One that waited here for long would hold up the other's index builds.
SELECT pg_advisory_xact_lock(hashtext('kiln migrate'));
SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL enable_seqscan = on;
SET LOCAL enable_bitmapscan = on
