SELECT key, result FROM cached_results WHERE key = ANY($1)
