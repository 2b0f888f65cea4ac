-- For queries with optional filters, whose best plan depends on which are set.
BEGIN READ ONLY;
SET LOCAL plan_cache_mode = force_custom_plan
