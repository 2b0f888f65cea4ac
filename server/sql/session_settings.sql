-- The hot table goes from empty to huge in a moment, so its statistics are usually wrong, and a
-- plan that scans or sorts it can be ruinous. Every query here is written to have one way through
-- an index, so it need be planned only once.
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET jit = off;
-- A coordinator that hangs or vanishes must not keep its locks.
SET idle_in_transaction_session_timeout = '10s';
SET tcp_keepalives_idle = 10;
SET tcp_keepalives_interval = 5;
SET tcp_keepalives_count = 4;
SET client_min_messages = warning;
