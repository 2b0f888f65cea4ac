-- The hot table goes from empty to huge in a moment, so its statistics are usually wrong, and a
-- plan that scans or sorts it can be ruinous. Every query here has an index to walk in order.
SET plan_cache_mode = force_custom_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET jit = off;
-- A coordinator that hangs must not keep its locks.
SET idle_in_transaction_session_timeout = '60s';
SET client_min_messages = warning;
