-- For queries with optional filters, whose best plan depends on which are set.
SET LOCAL plan_cache_mode = force_custom_plan;
SET LOCAL statement_timeout = '10s'
