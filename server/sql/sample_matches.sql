-- A GIN index then gives about $1 of its matches, at random. With 0, it gives them all.
SELECT set_config('gin_fuzzy_search_limit', $1, true)
