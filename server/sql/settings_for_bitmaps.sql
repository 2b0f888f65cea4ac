-- With $1, the planner can use only bitmaps, and so cannot walk all of history in order. A GIN index
-- then takes about $2 of each word's matches at random, or with 0 all of them.
SELECT set_config('enable_bitmapscan', $1::boolean::text, true),
    set_config('enable_indexscan', (NOT $1)::text, true),
    set_config('gin_fuzzy_search_limit', $2::bigint::text, true)
