-- The hot table goes from empty to huge in a moment, so a plan that was kept from when it was
-- small, or that trusts its statistics enough to scan it, can be ruinous.
SET plan_cache_mode = force_custom_plan;
SET enable_seqscan = off;
SET jit = off;
-- A coordinator that hangs must not keep its locks.
SET idle_in_transaction_session_timeout = '60s';
SET client_min_messages = warning;
